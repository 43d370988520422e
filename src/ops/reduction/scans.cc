// Operators that walk along one axis: running totals, and the position of an extreme.
#include <array>
#include <cmath>

#include "infini/ops/schemas/reduction.h"
#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/host/strided_loop.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

struct Scan {
  int64_t axis;
  bool is_reversed = false;
  bool is_exclusive = false;
};

template <typename Wide>
PreparedKernel PrepareScan(const Problem& problem, const Scan& scan, Wide identity, auto combine) {
  const Layout& input = problem.input(0).layout;
  const Layout& output = problem.output().layout;
  const size_t axis = ResolveAxis(scan.axis, input.rank());
  const int64_t length = input.shape[axis];
  const int64_t direction = scan.is_reversed ? -1 : 1;

  return {[=, rows = StridedLoop({output.WithoutAxis(axis), input.WithoutAxis(axis)}),
           dtype = problem.output().dtype, threads = problem.threads](const Arguments& arguments) {
    rows.ParallelElements(threads, length, [&](const StridedLoop::Offsets& row) {
      Wide total = identity;
      for (int64_t done = 0; done < length; done += kChunk) {
        const int64_t count = std::min(kChunk, length - done);
        const int64_t first = direction > 0 ? done : length - 1 - done;
        std::array<Wide, kChunk> chunk;
        Load(dtype, arguments.inputs[0], row[1] + first * input.strides[axis],
             direction * input.strides[axis], count, chunk.data());
        for (int64_t i = 0; i < count; ++i) {
          const Wide before = total;
          total = combine(total, chunk[i]);
          chunk[i] = scan.is_exclusive ? before : total;
        }
        Store(dtype, arguments.outputs[0], row[0] + first * output.strides[axis],
              direction * output.strides[axis], count, chunk.data());
      }
    });
  }};
}

template <typename Wide>
PreparedKernel PrepareRunningTotal(const Problem& problem) {
  const bool is_product = problem.attributes.GetBool("product");
  const Scan scan{problem.input(schema::RunningTotal::kAxis).values[0],
                  problem.attributes.GetBool("reverse"), problem.attributes.GetBool("exclusive")};
  return PrepareScan<Wide>(problem, scan, is_product ? 1 : 0, [is_product](Wide total, Wide x) {
    return is_product ? Multiply(total, x) : Add(total, x);
  });
}

// log(exp(a) + exp(b)), without overflow.
double LogAddExp(double a, double b) {
  const double larger = Maximum(a, b);
  return std::isfinite(larger) ? larger + std::log1p(std::exp(-std::abs(a - b))) : larger;
}

Definition RunningLogSumExp() {
  return {
      .name = "running_log_sum_exp",
      .summary = "log(sum(exp(x))) of the elements up to each one along an axis.",
      .inputs = {{"input"}},
      .attributes = {{"axis", 0}},
      .type_rule = UniformType(TypeClass::kFloat),
      .shape_rule =
          [](Inference& inference) {
            ResolveAxis(inference.attributes.GetInt("axis"), inference.shape(0).size());
            inference.output().shape = inference.shape(0);
          },
      .reference =
          [](const Problem& problem) {
            return PrepareScan(problem, {problem.attributes.GetInt("axis")}, -HUGE_VAL, LogAddExp);
          },
      .is_internal = true,
  };
}

Definition RunningTotal() {
  return {
      .name = schema::RunningTotal::kName,
      .summary = "The sums, or products, of the elements up to each one along an axis.",
      .inputs = schema::RunningTotal::Inputs(),
      .attributes = {{"product", false}, {"exclusive", false}, {"reverse", false}},
      .type_rule = UniformType(TypeClass::kNumber),
      .shape_rule =
          [](Inference& inference) {
            RequireOneNumber(inference, schema::RunningTotal::kAxis);
            AxisFlags(inference.numbers(schema::RunningTotal::kAxis).value_or(Sizes{}),
                      inference.shape(0).size());
            inference.output().shape = inference.shape(0);
          },
      .reference =
          [](const Problem& problem) {
            return WithWideType(problem.output().dtype, [&]<typename Wide>(Wide) {
              return PrepareRunningTotal<Wide>(problem);
            });
          },
      .is_internal = true,
  };
}

template <typename Wide>
PreparedKernel PrepareArgExtreme(const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const size_t axis = ResolveAxis(problem.attributes.GetInt("axis"), input.rank());
  const auto replaces = [largest = problem.attributes.GetBool("largest"),
                         last = problem.attributes.GetBool("last")](Wide x, Wide best) {
    if (std::isnan(x) || std::isnan(best)) return std::isnan(x) && (last || !std::isnan(best));
    return x == best ? last : (x > best) == largest;
  };
  const StridedLoop rows({problem.output().layout.WithoutAxis(axis), input.WithoutAxis(axis)});

  return {[=, length = input.shape[axis], step = input.strides[axis],
           dtype = problem.input(0).dtype, threads = problem.threads](const Arguments& arguments) {
    rows.ParallelElements(threads, length, [&](const StridedLoop::Offsets& row) {
      Wide best = 0;
      int64_t position = -1;
      for (int64_t done = 0; done < length; done += kChunk) {
        const int64_t count = std::min(kChunk, length - done);
        std::array<Wide, kChunk> chunk;
        Load(dtype, arguments.inputs[0], row[1] + done * step, step, count, chunk.data());
        for (int64_t i = 0; i < count; ++i) {
          if (position >= 0 && !replaces(chunk[i], best)) continue;
          best = chunk[i];
          position = done + i;
        }
      }
      arguments.output<int64_t>()[row[0]] = position;
    });
  }};
}

void ArgExtremeShape(Inference& inference) {
  Dims& shape = inference.output().shape.emplace(inference.shape(0));
  const size_t axis = ResolveAxis(inference.attributes.GetInt("axis"), shape.size());
  if (shape[axis] == 0) Fail("input is {}; axis {} has no element to pick", ToString(shape), axis);
  shape[axis] = 1;
}

Definition ArgExtreme() {
  return {
      .name = "arg_extreme",
      .summary =
          "The first or last position of the largest or smallest element along an axis, "
          "which keeps size 1. NaN wins.",
      .inputs = {{"input"}},
      .attributes = {{"axis", -1}, {"largest", true}, {"last", false}},
      .type_rule = [](Inference& inference) { inference.output().dtype = DataType::kInt64; },
      .shape_rule = ArgExtremeShape,
      .reference =
          [](const Problem& problem) {
            return WithWideType(problem.input(0).dtype, [&]<typename Wide>(Wide) {
              return PrepareArgExtreme<Wide>(problem);
            });
          },
      .is_internal = true,
  };
}

}  // namespace

void DefineScans(Definitions& definitions) {
  definitions.push_back(RunningTotal());
  definitions.push_back(RunningLogSumExp());
  definitions.push_back(ArgExtreme());
}

}  // namespace infini::ops
