// int8 convolution and matmul: blocking, threads and what each column adds.
#include <algorithm>
#include <array>

#include "infini/ops/schemas/matmul.h"
#include "infini/ops/schemas/quantization.h"
#include "kernels/cpu/elementwise/activation.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/quantized/operands.h"
#include "ops/host/elements.h"
#include "ops/quantization/int8.h"

namespace infini::cpu::quantized {
namespace {

using enum schema::QuantizedConv::Input;
using rt::DataType;

constexpr int64_t kMaxRowsPerTask = 240;
constexpr int64_t kMaxPanelWidth = 64;
constexpr int64_t kMaxPrefetchStep = 64;
// Steps of one row through one word of one panel, below which a task is not worth handing over.
constexpr int64_t kMinTaskSteps = 2048;

struct Method {
  bool is_conv;
  int64_t value_bytes;
  void (*multiply)(const IntegerStrip&);

  IntegerWeights Weights(const Layout& weight) const { return {weight, value_bytes}; }
};

Support SupportsProduct(Method method, const Signature& signature) {
  if (!signature.outputs[0].shape ||
      (method.is_conv && signature.attributes.GetInt("groups") != 1)) {
    return Support::Decline("needs a known rank and one group");
  }
  const bool has_activation = !signature.attributes.GetString("activation").empty();
  if (has_activation && !BoundsOf(signature.attributes) &&
      (ops::Is8BitInteger(signature.outputs[0].dtype) ||
       signature.attributes.Find("program") != nullptr)) {
    return Support::Decline("cannot apply that activation");
  }
  const auto pack = [method](const ops::Tensor& tensor) {
    const IntegerWeights weights = method.Weights(Layout::Of(tensor));
    rt::Buffer packed(weights.bytes());
    weights.Pack(static_cast<const int8_t*>(tensor.data()),
                 reinterpret_cast<int32_t*>(packed.data()));
    return packed;
  };
  const Access rows = method.is_conv ? Access::kChannelsLast : Access::kDense;
  return {.inputs = {Access::kAnyStrides, Access::kAnyStrides, Access::kDense, rows,
                     Access::kAnyStrides, Access::kDense},
          .outputs = {rows},
          .packings = {{kWeight,
                        Format("{}.words_of_{}.{}", method.is_conv ? "conv" : "matmul",
                               4 / method.value_bytes, Simd().name),
                        pack}}};
}

std::optional<ops::Window> WindowOf(Method method, const Problem& problem) {
  if (!method.is_conv) return std::nullopt;
  return ops::Window(problem, ops::SpatialAxes(problem.input(kWeight).layout).shape);
}

class IntegerProduct {
 public:
  IntegerProduct(Method method, const Problem& problem)
      : multiply_(method.multiply),
        input_(problem.input(kInput), WindowOf(method, problem), method.value_bytes,
               problem.threads),
        weights_(method.Weights(problem.input(kWeight).layout)),
        row_starts_({input_.rows()}, ops::StridedLoop::Walk::kRowMajor),
        activation_(problem.attributes),
        output_type_(problem.output().dtype),
        is_packed_(problem.input(kWeight).packed),
        is_bias_whole_(problem.has_input(kBias) && problem.input(kBias).dtype == DataType::kInt32),
        scale_step_(problem.has_input(kScales) && problem.input(kScales).layout.count() > 1 ? 1
                                                                                            : 0),
        threads_(problem.threads),
        columns_(method.is_conv ? problem.output().shape()[1] : problem.output().shape().back()),
        panel_width_(Simd().gemm->panel_width),
        panels_(CeilDivide(columns_, panel_width_)) {
    const auto pitch = [&](const Layout& layout) {
      return method.is_conv ? layout.PixelPitch() : columns_;
    };
    common_.output_pitch = pitch(problem.output().layout);
    if (problem.has_input(kResidual))
      common_.residual_pitch = pitch(problem.input(kResidual).layout);
    common_.bounds = activation_.bounds() != nullptr ? *activation_.bounds() : kUnbounded;
    common_.result = output_type_ == DataType::kInt32 ? IntegerStrip::kSums : IntegerStrip::kFloats;
    if (ops::Is8BitInteger(output_type_)) common_.result = IntegerStrip::kBytes;
    common_.quantization = {static_cast<float>(problem.attributes.GetFloat("output_scale")),
                            static_cast<float>(problem.attributes.GetFloat("output_zero")),
                            output_type_ == DataType::kInt8};
    ChooseTasks();
  }

  size_t workspace_bytes() const {
    return input_.workspace_bytes() + (is_packed_ ? 0 : weights_.bytes());
  }

  void operator()(const Arguments& arguments) const {
    auto* const workspace = static_cast<uint8_t*>(arguments.workspace);
    const auto* packed = arguments.input<int32_t>(kWeight);
    if (!is_packed_) {
      auto* own = reinterpret_cast<int32_t*>(workspace + input_.workspace_bytes());
      weights_.Pack(arguments.input<int8_t>(kWeight), own);
      packed = own;
    }
    const uint8_t zero =
        arguments.inputs[kInputZero] != nullptr ? *arguments.input<uint8_t>(kInputZero) : 0;
    const Run run{arguments, input_.Stage(arguments.input<uint8_t>(kInput), zero, workspace),
                  packed, input_.ValueOf(zero)};
    ops::ParallelFor(threads_, row_blocks_ * panel_groups_,
                     [&](int64_t task, int) { RunTask(run, task); });
  }

 private:
  struct Run {
    const Arguments& arguments;
    const uint8_t* input;
    const int32_t* packed;
    int32_t zero;
  };

  struct ColumnTerms {
    std::array<int32_t, kMaxPanelWidth> starts;
    std::array<float, kMaxPanelWidth> scales;
    std::array<float, kMaxPanelWidth> biases;
  };

  // Each thread reads all of the operand that is not split, so the larger one is split first.
  void ChooseTasks() {
    const int64_t rows = row_starts_.count();
    const int64_t tile_rows = Simd().integer_gemm->tile_rows;
    const int64_t tiles = CeilDivide(rows, tile_rows);
    const double steps =
        static_cast<double>(rows * panels_) * static_cast<double>(weights_.words());
    const auto wanted =
        threads_ == 1
            ? 1
            : static_cast<int64_t>(std::clamp<double>(
                  steps / kMinTaskSteps, 1, static_cast<double>(threads_ * ops::kTasksPerThread)));
    const int64_t fewest_blocks = CeilDivide(tiles, kMaxRowsPerTask / tile_rows);
    const int64_t blocks =
        std::clamp(columns_ > rows ? CeilDivide(wanted, panels_) : wanted, fewest_blocks, tiles);
    block_rows_ = CeilDivide(tiles, blocks) * tile_rows;
    row_blocks_ = CeilDivide(rows, block_rows_);
    panel_groups_ = std::min(panels_, CeilDivide(wanted, row_blocks_));
    common_.prefetch_step =
        std::min(kMaxPrefetchStep,
                 CeilDivide<int64_t>(panel_width_ * sizeof(int32_t), block_rows_ / tile_rows));
  }

  // The tile multiplies the input as it is, so each sum starts without its zero point's share.
  void FillTerms(const Run& run, int64_t first, int64_t count, ColumnTerms& terms) const {
    terms = {};
    for (int64_t column = 0; column < count; ++column) {
      terms.starts[column] = ops::Multiply(-run.zero, run.packed[first + column]);
    }
    if (const auto* scales = run.arguments.input<float>(kScales);
        scales != nullptr && scale_step_ == 1) {
      std::copy_n(scales + first, count, terms.scales.begin());
    } else {
      terms.scales.fill(scales != nullptr ? *scales : 1);
    }
    if (is_bias_whole_) {
      for (int64_t column = 0; column < count; ++column) {
        terms.starts[column] =
            ops::Add(terms.starts[column], run.arguments.input<int32_t>(kBias)[first + column]);
      }
    } else if (const auto* biases = run.arguments.input<float>(kBias)) {
      std::copy_n(biases + first, count, terms.biases.begin());
    }
  }

  void RunTask(const Run& run, int64_t task) const {
    const int64_t first_row = task % row_blocks_ * block_rows_;
    const int64_t group = task / row_blocks_;
    std::array<const uint8_t*, kMaxRowsPerTask> rows;
    ColumnTerms terms;
    IntegerStrip strip = common_;
    strip.rows = rows.data();
    strip.row_count = std::min(block_rows_, row_starts_.count() - first_row);
    strip.segments = input_.segments().data();
    strip.segment_count = std::ssize(input_.segments());
    strip.starts = terms.starts.data();
    strip.scales = terms.scales.data();
    strip.biases = terms.biases.data();
    const uint8_t** next_row = rows.data();
    row_starts_.ForEachElement(first_row, first_row + strip.row_count,
                               [&](const auto& offsets) { *next_row++ = run.input + offsets[0]; });

    for (int64_t panel = panels_ * group / panel_groups_;
         panel < panels_ * (group + 1) / panel_groups_; ++panel) {
      const int64_t first = panel * panel_width_;
      strip.columns = std::min(panel_width_, columns_ - first);
      FillTerms(run, first, strip.columns, terms);
      strip.panel = weights_.Panel(run.packed, first);
      strip.prefetch = reinterpret_cast<const char*>(
          weights_.Panel(run.packed, panel + 1 < panels_ ? first + panel_width_ : first));
      strip.output = ops::Advance(run.arguments.outputs[0], output_type_,
                                  first_row * strip.output_pitch + first);
      if (const auto* residual = run.arguments.input<float>(kResidual))
        strip.residual = residual + first_row * strip.residual_pitch + first;
      multiply_(strip);
      activation_.ApplyRest(
          {static_cast<float*>(strip.output), strip.output_pitch, strip.row_count, strip.columns});
    }
  }

  void (*multiply_)(const IntegerStrip&);
  IntegerInput input_;
  IntegerWeights weights_;
  ops::StridedLoop row_starts_;
  Activation activation_;
  DataType output_type_;
  bool is_packed_;
  bool is_bias_whole_;
  int64_t scale_step_;
  int threads_;
  int64_t columns_;
  int64_t panel_width_;
  int64_t panels_;
  IntegerStrip common_{};
  int64_t block_rows_ = 0;
  int64_t row_blocks_ = 0;
  int64_t panel_groups_ = 0;
};

void AddMethod(KernelList& list, const char* family, int64_t value_bytes,
               void (*multiply)(const IntegerStrip&)) {
  for (const bool is_conv : {false, true}) {
    const Method method{is_conv, value_bytes, multiply};
    list.AddForAnyType(is_conv ? schema::QuantizedConv::kName : schema::MatMul::kName, family,
                       std::bind_front(SupportsProduct, method), [method](const Problem& problem) {
                         const IntegerProduct product(method, problem);
                         return PreparedKernel{product, product.workspace_bytes()};
                       });
    if (!is_conv) list.kernels.back().encodings = {"int8"};
  }
}

}  // namespace
}  // namespace infini::cpu::quantized

void infini::cpu::AddInt8Gemms(KernelList& list) {
  const IntegerGemmKernels& kernels = *Simd().integer_gemm;
  quantized::AddMethod(list, "int16", 2, kernels.of_int16);
  if (kernels.of_int8 != nullptr && HasInt8DotProduct())
    quantized::AddMethod(list, "int8", 1, kernels.of_int8);
}
