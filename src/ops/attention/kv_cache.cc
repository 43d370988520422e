// Adds entries to a cache of keys or values whose sequences have lengths of their own.
#include "infini/ops/schemas/attention.h"

#include <algorithm>

#include "ops/builtin.h"
#include "ops/host/copy.h"
#include "ops/host/elements.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

using enum schema::ExtendCache::Input;

constexpr size_t kEntryAxis = schema::ExtendCache::kAxis;

void CacheShape(Inference& inference) {
  RequireRank(inference, kPast, 4, "[batch, heads, length, size]");
  RequireRank(inference, kNew, 4, "[batch, heads, length, size]");
  const Dims& past = inference.shape(kPast);
  const Dims& added = inference.shape(kNew);
  RequireShapeBeside(inference, kNew, {past[0], past[1], added[kEntryAxis], past[3]});
  RequireShapeBeside(inference, kStarts, {past[0]});
  const Dim length = SizeOperand(inference, kLength);
  if (IsKnownToExceed(added[kEntryAxis], length)) {
    Fail("{} new entries do not fit a total length of {}", added[kEntryAxis].number(),
         length.number());
  }
  Dims& shape = inference.output().shape.emplace(past);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (added[axis].is_number()) shape[axis] = added[axis];
  }
  shape[kEntryAxis] = length.is_number() && past[kEntryAxis].is_number()
                          ? Dim(std::max(length.number(), past[kEntryAxis].number()))
                          : Dim::Unknown();
}

class CacheExtender {
 public:
  CacheExtender(CopyMaker make_copy, const Problem& problem)
      : past_(problem.input(kPast).layout),
        added_(problem.input(kNew).layout),
        starts_(problem.input(kStarts)),
        output_(problem.output()),
        last_start_(schema::ExtendCache::LastStart(problem)),
        copy_past_(
            make_copy(output_.dtype, past_, {past_.shape, output_.strides()}, problem.threads)),
        copy_added_(make_copy(output_.dtype, added_.WithoutAxis(0),
                              Layout{added_.shape, output_.strides()}.WithoutAxis(0),
                              problem.threads)) {}

  void operator()(const Arguments& arguments) const {
    const int64_t batch = past_.shape[0];
    for (int64_t sequence = 0; sequence < batch; ++sequence) {
      StartOf(arguments, sequence);
    }
    if (arguments.inputs[kPast] != arguments.outputs[0])
      copy_past_(arguments.inputs[kPast], arguments.outputs[0]);
    for (int64_t sequence = 0; sequence < batch; ++sequence) {
      const int64_t start = StartOf(arguments, sequence);
      const auto entry = [&](int64_t index) {
        return Advance(arguments.outputs[0], output_.dtype,
                       sequence * output_.strides()[0] + index * output_.strides()[kEntryAxis]);
      };
      copy_added_(Advance(arguments.inputs[kNew], output_.dtype, sequence * added_.strides[0]),
                  entry(start));
      for (int64_t index = start + added_.shape[kEntryAxis]; index < output_.shape()[kEntryAxis];
           ++index) {
        Clear(entry(index));
      }
    }
  }

 private:
  int64_t StartOf(const Arguments& arguments, int64_t sequence) const {
    const auto start =
        LoadOne<int64_t>(starts_.dtype, arguments.inputs[kStarts], sequence * starts_.strides()[0]);
    if (start < 0 || start > last_start_) schema::ExtendCache::RefuseStart(start, last_start_);
    return start;
  }

  void Clear(void* entry) const {
    WithWordType(SizeOf(output_.dtype), [&]<typename Word>(Word zero) {
      for (int64_t head = 0; head < output_.shape()[1]; ++head) {
        for (int64_t i = 0; i < output_.shape()[3]; ++i) {
          static_cast<Word*>(entry)[head * output_.strides()[1] + i * output_.strides()[3]] = zero;
        }
      }
    });
  }

  Layout past_;
  Layout added_;
  Operand starts_;
  Operand output_;
  int64_t last_start_;
  CopyFunction copy_past_;
  CopyFunction copy_added_;
};

// Each entry of the result is gathered from the past ones, the new ones and one of zeros.
Expressions DecomposeCacheExtension(const Expressions& inputs, const Attributes& attributes) {
  const Expression past = inputs[kPast];
  const Expression one = past.Integers({1});
  const Expression length = inputs[kLength].Cast(DataType::kInt64).Reshape({one});
  const Expression held = past.Size(kEntryAxis);
  const Expression added = inputs[kNew].Size(kEntryAxis);
  const Expression starts = inputs[kStarts]
                                .Cast(DataType::kInt64)
                                .With("require_range", {held.With("minimum", {length - added})},
                                      {{"name", "a past length"}})
                                .Reshape({past.Size(0), past.Integers({1, 1, 1})});
  const Expression index = held.With("maximum", {length}).Iota().Unsqueeze(1);
  const Expression after_past = (index - starts + held).With("minimum", {held + added});
  const Expression source = (index < starts).With("where", {index, after_past});
  const Expressions entry = {past.Shape(0, kEntryAxis), one, past.Size(-1)};
  const Expression all =
      past.With("concat", {inputs[kNew], past.Like(0).Expand(entry)}, attributes);
  return {all.With("gather_elements", {source.Expand(entry)}, attributes)};
}

}  // namespace

PreparedKernel PrepareExtendCache(CopyMaker make_copy, const Problem& problem) {
  return {CacheExtender(make_copy, problem)};
}

void DefineCache(Definitions& definitions) {
  definitions.push_back({
      .name = schema::ExtendCache::kName,
      .summary = "For each sequence of past [batch, heads, P, size]: its entries up to its start, "
                 "then the new ones, which must end within length, then zeros up to the larger "
                 "of P and length.",
      .inputs = schema::ExtendCache::Inputs(),
      .attributes = {{"axis", int64_t{kEntryAxis}}},
      .type_rule =
          [](Inference& inference) {
            RequireType(inference, kPast, TypeClass::kFloat);
            RequireSameType(inference, kPast, kNew);
            RequireType(inference, kStarts, TypeClass::kInteger);
            if (inference.attributes.GetInt("axis") != kEntryAxis)
              Fail(Error::Kind::kArgument, "axis must be {}", kEntryAxis);
            inference.output().dtype = inference.dtype(kPast);
          },
      .shape_rule = CacheShape,
      .reference = std::bind_front(PrepareExtendCache, MakeCopy<StridedCopy>),
      .decomposition = DecomposeCacheExtension,
      .is_internal = true,
      .extends_first_input = true,
  });
}

}  // namespace infini::ops
