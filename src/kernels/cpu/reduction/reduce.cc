// Reductions over any axes, of a tensor or of an elementwise formula, and the positions of
// extremes.
#include "infini/ops/registry.h"
#include "infini/ops/schemas/reduction.h"
#include "kernels/cpu/elementwise/hoisting.h"
#include "kernels/cpu/elementwise/map.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/movement/copy.h"
#include "ops/elementwise/program.h"
#include "ops/host/elements.h"
#include "ops/host/parallel.h"

namespace infini::cpu {
namespace {

using rt::DataType;

// The most results that are worked on at a time.
constexpr int64_t kMaxTotals = 1024;

// Integers wrap and products overflow as they do in the reference's 64 bits.
DataType FoldedType(FoldKind kind, DataType dtype) {
  if (IsFloat(dtype))
    return kind == kProduct || dtype == DataType::kFloat64 ? DataType::kFloat64
                                                           : DataType::kFloat32;
  if (dtype == DataType::kUInt64) return dtype;
  const bool fits_int32 = SizeOf(dtype) < 4 || dtype == DataType::kInt32;
  return kind >= kLargest && fits_int32 ? DataType::kInt32 : DataType::kInt64;
}

struct ReducedInput {
  DataType dtype;
  Layout kept;
  Layout reduced;
  int64_t offset = 0;
};

struct ReductionShape {
  FoldKind kind;
  bool is_mean;
  std::vector<ReducedInput> inputs;
  Formula formula;
  DataType mapped_type;  // Of the formula's result.
  ops::Operand output;   // With the shape of the kept axes.
  // Positions are given as if the elements had come in reverse.
  bool mirrors_positions = false;
};

// A block is a piece of the innermost kept axis by a piece of the innermost reduced one. Whichever
// suits the memory goes in the lanes.
class Reducer {
 public:
  Reducer(const ReductionShape& shape, int threads)
      : kind_(shape.kind),
        folded_type_(FoldedType(shape.kind, shape.mapped_type)),
        total_type_(kind_ == kSum && IsFloat(folded_type_) ? DataType::kFloat64 : folded_type_),
        output_type_(shape.output.dtype),
        threads_(threads),
        count_(shape.inputs[0].reduced.count()) {
    std::vector<DataType> types;
    std::vector<Layout> kept = {shape.output.layout};
    std::vector<Layout> reduced = {shape.inputs[0].reduced};
    size_t leader = 1;
    for (const ReducedInput& input : shape.inputs) {
      types.push_back(input.dtype);
      offsets_.push_back(input.offset);
      kept.push_back(input.kept);
      reduced.push_back(input.reduced);
      if (DistinctElements(input) > DistinctElements(shape.inputs[leader - 1]))
        leader = types.size();
    }
    terms_ = MapProgram::Compile(types, [&](const ops::Expressions& inputs) {
      return shape.formula(inputs).Cast(folded_type_);
    });
    finish_ = MapProgram::Compile(
        {has_positions() ? DataType::kInt64 : total_type_},
        [&](const ops::Expressions& totals) { return Finished(shape, totals[0]); });
    ChooseBlocks(MergedAxes(kept, leader), MergedAxes(reduced, leader), leader);
    const bool seeks_largest = kind_ == kLargest || kind_ == kLargestWithPosition;
    const double extreme = seeks_largest ? -HUGE_VAL : HUGE_VAL;
    ops::StoreOne(total_type_, &identity_, 0,
                  kind_ >= kLargest   ? extreme
                  : kind_ == kProduct ? 1.0
                                      : 0.0);
  }

  void Run(const void* const* inputs, void* output) const {
    const auto compute = [&](int64_t begin, int64_t end, int) {
      Totals totals;
      kept_->ForEach(begin, end, [&](const BlockWalk::Block& block) {
        Accumulate(inputs, block, totals);
        Finish(totals, block, output);
      });
    };
    ops::ParallelRanges(threads_, kept_->count(), kept_->block_elements() * count_, compute);
  }

 private:
  struct alignas(64) Totals {
    std::array<uint64_t, kMaxTotals> values;
    std::array<int64_t, kMaxTotals> positions;
  };

  bool has_positions() const { return kind_ >= kLargestWithPosition; }

  static int64_t DistinctElements(const ReducedInput& input) {
    const Layout all = ops::Joined(input.kept, input.reduced);
    int64_t count = 1;
    for (size_t axis = 0; axis < all.rank(); ++axis) {
      if (all.strides[axis] != 0) count *= all.shape[axis];
    }
    return count;
  }

  ops::Expression Finished(const ReductionShape& shape, const ops::Expression& total) const {
    const auto count = static_cast<double>(count_);
    if (shape.mirrors_positions) return total.Like(count - 1) - total;
    return (shape.is_mean ? total / total.Like(count) : total).Cast(output_type_);
  }

  // Only the kept piece depends on the threads, so the order of the sums does not.
  void ChooseBlocks(std::vector<WalkAxis> kept, std::vector<WalkAxis> reduced, size_t leader) {
    constexpr int64_t kShort = 16;
    if (kept[0].size * count_ < kSmallBlock) MoveLongestAxisTo(0, kept);
    const int64_t results = kept[0].size;
    const int64_t length = reduced[0].size;
    const bool is_kept_inner =
        results > 1 && std::abs(kept[0].strides[leader]) < std::abs(reduced[0].strides[leader]);
    by_columns_ = is_kept_inner ? results >= std::min(kShort / 2, length)
                                : length < kShort && results > length;
    const int64_t lane_step = (by_columns_ ? kept : reduced)[0].strides[leader];
    int64_t reduced_piece = length;
    int64_t kept_piece = kMaxTotals;
    if (terms_->step_count() > 0 || lane_step != 1) {
      const int64_t room = terms_->tile_elements();
      reduced_piece = std::min(length, is_kept_inner ? room / std::min(results, room / 4) : room);
      kept_piece = std::min(room / reduced_piece, kMaxTotals);
    }
    const int64_t unit = std::min(by_columns_ ? kShort : 1, kept_piece);
    if (threads_ > 1)
      kept_piece =
          std::min(kept_piece, CeilDivide<int64_t>(results, by_columns_ ? threads_ : 4 * threads_));
    kept_piece = std::min(results, std::max(kept_piece / unit, int64_t{1}) * unit);
    kept_.emplace(std::move(kept), 1 + offsets_.size(), 1, kept_piece);
    reduced_.emplace(std::move(reduced), 1 + offsets_.size(), 1, reduced_piece);
  }

  // These two are not inlined, since a small stack has room for only one MapRunner.
  [[gnu::noinline]] void Accumulate(const void* const* data, const BlockWalk::Block& results,
                                    Totals& found) const {
    MapRunner terms(*terms_);
    auto& totals = found.values;
    auto& positions = found.positions;
    CopyKernelFor(total_type_)({&identity_, 0, 0, totals.data(), 0, 1, 1, results.columns});
    if (has_positions()) std::fill_n(positions.begin(), results.columns, 0);
    const FoldKernels& kernels = Simd().reductions->folds[static_cast<int>(folded_type_)][kind_];
    reduced_->ForEach(0, reduced_->count(), [&](const BlockWalk::Block& piece) {
      std::array<Strided, ops::ElementwiseProgram::kMaxInputs> inputs;
      for (size_t input = 0; input < offsets_.size(); ++input) {
        const int64_t offset =
            offsets_[input] + results.offsets[input + 1] + piece.offsets[input + 1];
        inputs[input] = {ops::Advance(data[input], terms_->input_type(input), offset),
                         kept_->step(input + 1), reduced_->step(input + 1)};
        if (by_columns_) std::swap(inputs[input].pitch, inputs[input].step);
      }
      const int64_t rows = by_columns_ ? piece.columns : results.columns;
      const int64_t columns = by_columns_ ? results.columns : piece.columns;
      const Strided values = terms.Evaluate(inputs.data(), rows, columns);
      (by_columns_ ? kernels.each_column
                   : kernels.each_row)({values.data, values.pitch, rows, columns, totals.data(),
                                        positions.data(), piece.first_column});
    });
  }

  [[gnu::noinline]] void Finish(const Totals& found, const BlockWalk::Block& results,
                                void* output) const {
    const Strided source{
        has_positions() ? static_cast<const void*>(found.positions.data()) : found.values.data(), 0,
        1};
    MapRunner(*finish_).Compute(
        &source, {ops::Advance(output, output_type_, results.offsets[0]), 0, kept_->step(0)}, 1,
        results.columns);
  }

  FoldKind kind_;
  DataType folded_type_;
  DataType total_type_;
  DataType output_type_;
  int threads_;
  int64_t count_;  // Of the elements in one result.
  std::vector<int64_t> offsets_;
  uint64_t identity_ = 0;
  std::optional<MapProgram> terms_;
  std::optional<MapProgram> finish_;
  bool by_columns_ = false;
  // Both have a layout before those of the inputs, which for the kept axes is the output's.
  std::optional<BlockWalk> kept_;
  std::optional<BlockWalk> reduced_;
};

ops::Expression FirstInput(const ops::Expressions& inputs) { return inputs[0]; }

FoldKind KindOf(std::string_view op) {
  if (op == "reduce_prod") return kProduct;
  if (op == "reduce_max") return kLargest;
  return op == "reduce_min" ? kSmallest : kSum;
}

PreparedKernel PrepareReducer(const ReductionShape& shape, int threads, size_t first_input) {
  return {[reducer = Reducer(shape, threads), first_input](const Arguments& arguments) {
    reducer.Run(arguments.inputs + first_input, arguments.outputs[0]);
  }};
}

PreparedKernel PrepareReduction(const std::string& op, const Problem& problem) {
  const ops::ReductionAxes axes(problem);
  if (axes.reduced.count() == 0) return ops::FindOperator(op).reference(problem);
  const DataType dtype = problem.output().dtype;
  return PrepareReducer({KindOf(op),
                         op == "reduce_mean",
                         {{dtype, axes.kept, axes.reduced}},
                         FirstInput,
                         dtype,
                         {dtype, axes.output}},
                        problem.threads, 0);
}

PreparedKernel PrepareReductionOfProgram(const Problem& problem) {
  using enum schema::FusedReduce::Input;
  const Sizes whole = ops::CommonShape(problem, kFirstInput);
  const std::string& op = problem.attributes.GetString("reduction");
  const DataType dtype = problem.output().dtype;
  const auto formula = [&](const ops::Expressions& inputs) {
    return problem.attributes.GetProgram()->Apply(inputs);
  };
  ReductionShape shape{KindOf(op), op == "reduce_mean", {}, formula, dtype, {}};
  for (size_t index = kFirstInput; index < problem.inputs.size(); ++index) {
    const ops::Operand input{problem.input(index).dtype,
                             problem.input(index).layout.BroadcastTo(whole)};
    const ops::ReductionAxes axes(
        {problem.attributes, {input, problem.inputs[kAxes]}, problem.outputs});
    shape.inputs.push_back({input.dtype, axes.kept, axes.reduced});
    shape.output = {dtype, axes.output};
  }
  return PrepareReducer(shape, problem.threads, kFirstInput);
}

PreparedKernel PrepareFusedReduction(const Problem& problem) {
  constexpr size_t kFirstInput = schema::FusedReduce::kFirstInput;
  if (std::ranges::count(ops::CommonShape(problem, kFirstInput), 0) > 0)
    return ops::FindOperator(schema::FusedReduce::kName).reference(problem);
  return PrepareWithHoisting(problem, kFirstInput, PrepareReductionOfProgram);
}

// The last of equal extremes is the first in reverse.
PreparedKernel PrepareArgExtreme(const Problem& problem) {
  const ops::Operand& given = problem.input(0);
  const size_t axis = ops::ResolveAxis(problem.attributes.GetInt("axis"), given.layout.rank());
  ReducedInput input{given.dtype, given.layout.WithoutAxis(axis),
                     given.layout.Axes(axis, axis + 1)};
  const bool is_last = problem.attributes.GetBool("last");
  if (is_last) {
    input.offset = (input.reduced.shape[0] - 1) * input.reduced.strides[0];
    input.reduced.strides[0] *= -1;
  }
  const bool is_largest = problem.attributes.GetBool("largest");
  return PrepareReducer({is_largest ? kLargestWithPosition : kSmallestWithPosition,
                         false,
                         {input},
                         FirstInput,
                         given.dtype,
                         {DataType::kInt64, problem.output().layout.WithoutAxis(axis)},
                         is_last},
                        problem.threads, 0);
}

Support SupportsReduction(const Signature& signature) {
  if (signature.inputs[0].value().dtype <= DataType::kBool) return {};
  return Support::Decline("does not compute in a storage type");
}

Support SupportsFusedReduction(const Signature& signature) {
  std::vector<DataType> types;
  for (size_t index = schema::FusedReduce::kFirstInput; index < signature.inputs.size(); ++index) {
    types.push_back(signature.inputs[index].value().dtype);
  }
  const DataType folded =
      FoldedType(KindOf(signature.attributes.GetString("reduction")), signature.outputs[0].dtype);
  const auto formula = [&](const ops::Expressions& inputs) {
    return signature.attributes.GetProgram()->Apply(inputs).Cast(folded);
  };
  if (MapProgram::Compile(types, formula)) return {};
  return Support::Decline("has no vector form for these types");
}

}  // namespace

void AddReductions(KernelList& list) {
  for (const std::string op :
       {"reduce_sum", "reduce_mean", "reduce_prod", "reduce_max", "reduce_min"}) {
    list.AddForAnyType(op, "vector", SupportsReduction, std::bind_front(PrepareReduction, op));
  }
  list.AddForAnyType("arg_extreme", "vector", SupportsReduction, PrepareArgExtreme);
  list.AddForAnyType(schema::FusedReduce::kName, "vector", SupportsFusedReduction,
                     PrepareFusedReduction);
}

}  // namespace infini::cpu
