// int8 convolution and matmul, with exact sums on each tile that multiplies integers.
#include <algorithm>
#include <cstring>

#include "infini/ops/schemas/matmul.h"
#include "infini/ops/schemas/quantization.h"
#include "infini/ops/scratch.h"
#include "kernels/cpu/gemm/matrix_product.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/quantized/input.h"
#include "kernels/cpu/quantized/results.h"
#include "kernels/cpu/quantized/weights.h"

namespace infini::cpu::quantized {
namespace {

using enum schema::QuantizedConv::Input;
using rt::DataType;

// With corrections for more of its vectors, a tile that saturates is slower than the next.
constexpr double kMaxCorrectedShare = 0.2;
// A packed weight starts with a cache line, whose first word says which tile it is for.
constexpr int64_t kPrefaceWords = 16;

struct Method {
  bool is_conv;
  // The fastest first. The weight decides among those that saturate, and the last one does not.
  std::vector<const GemmTile*> tiles;

  int64_t Groups(const ops::Attributes& attributes) const {
    return is_conv ? attributes.GetInt("groups") : 1;
  }
  int64_t Filters(const Problem& problem) const {
    return is_conv ? problem.output().shape()[1] : problem.output().shape().back();
  }
};

// Words that are summed together must lie in one segment.
bool Fits(const Method& method, const GemmTile& tile, const Layout& weight) {
  return !method.is_conv || tile.saturating_words < 2 ||
         PaddedChannels(weight.shape[1]) % (tile.saturating_words * kWordBytes) == 0;
}

rt::Buffer PackWeight(const Method& method, int64_t groups, const ops::Tensor& tensor) {
  for (int32_t choice = 0;; ++choice) {
    const GemmTile& tile = *method.tiles[choice];
    if (!Fits(method, tile, Layout::Of(tensor))) continue;
    const IntegerWeights weights(Layout::Of(tensor), method.is_conv, groups, tile, 1);
    const rt::Buffer scratch(weights.scratch_bytes());
    rt::Buffer panels(FloatBytes(kPrefaceWords + weights.words()));
    auto* words = reinterpret_cast<int32_t*>(panels.data());
    std::fill_n(words, kPrefaceWords, choice);
    weights.Pack(static_cast<const int8_t*>(tensor.data()), words + kPrefaceWords, scratch.data());
    if (tile.saturating_words == 0) return panels;

    const auto share =
        static_cast<int64_t>(kMaxCorrectedShare * static_cast<double>(weights.words()));
    const std::optional<std::vector<int32_t>> corrections = weights.TakeCorrections(
        words + kPrefaceWords, std::min(share, INT32_MAX - weights.words()));
    if (!corrections) continue;
    rt::Buffer packed(panels.size() + FloatBytes(std::ssize(*corrections)));
    std::memcpy(packed.data(), panels.data(), panels.size());
    std::ranges::copy(*corrections, reinterpret_cast<int32_t*>(packed.data() + panels.size()));
    return packed;
  }
}

Support SupportsProduct(const Method& method, const Signature& signature) {
  if (!signature.outputs[0].shape) return Support::Decline("needs a known rank");
  if (!CanFinishIntegers(signature)) return Support::Decline("cannot apply that activation");
  if (!std::ranges::all_of(method.tiles, [](const GemmTile* tile) { return IsSound(*tile); }))
    return DeclineTile();
  const int64_t groups = method.Groups(signature.attributes);
  const Access rows = method.is_conv ? Access::kChannelsLast : Access::kDense;
  return {.inputs = {Access::kAnyStrides, Access::kAnyStrides, Access::kDense, rows,
                     Access::kAnyStrides, Access::kDense, Access::kDense},
          .outputs = {rows},
          .packings = {{kWeight,
                        PanelFormat(Format("int8_{}.{}.{}_groups", method.tiles[0]->name,
                                           method.is_conv ? "conv" : "matmul", groups)),
                        std::bind_front(PackWeight, method, groups)}}};
}

std::optional<ops::Window> WindowOf(const Method& method, const Problem& problem) {
  if (!method.is_conv) return std::nullopt;
  return ops::Window(problem, ops::SpatialAxes(problem.input(kWeight).layout).shape);
}

// The product on one tile.
class IntegerProduct {
 public:
  IntegerProduct(const Method& method, const GemmTile& tile, const Problem& problem)
      : groups_(method.Groups(problem.attributes)),
        input_(problem.input(kInput), WindowOf(method, problem), groups_, tile.factors,
               problem.threads),
        weights_(problem.input(kWeight).layout, method.is_conv, groups_, tile, problem.threads),
        gemm_(ShapeOf(method, tile, problem), Activation(problem.attributes), problem.threads),
        is_packed_(problem.input(kWeight).packed),
        terms_(problem) {
    scratch_.Reserve(input_.workspace_bytes());
    if (!is_packed_) {
      panels_at_ = scratch_.Reserve(FloatBytes(weights_.words()));
      rows_at_ = scratch_.Reserve(weights_.scratch_bytes());
    }
    if (problem.has_input(kWeightZero)) {
      zero_count_ = method.Filters(problem);
      zero_step_ = problem.input(kWeightZero).layout.count() > 1 ? 1 : 0;
      zeros_at_ = scratch_.Reserve(FloatBytes(zero_count_));
    }
  }

  size_t workspace_bytes() const { return scratch_.bytes(); }

  void operator()(const Arguments& arguments) const {
    auto* const workspace = static_cast<uint8_t*>(arguments.workspace);
    auto* const own_panels = reinterpret_cast<int32_t*>(workspace + panels_at_);
    if (!is_packed_)
      weights_.Pack(arguments.input<int8_t>(kWeight), own_panels, workspace + rows_at_);
    auto* const weight_zeros = reinterpret_cast<int32_t*>(workspace + zeros_at_);
    for (int64_t filter = 0; filter < zero_count_; ++filter) {
      weight_zeros[filter] = int{arguments.input<int8_t>(kWeightZero)[filter * zero_step_]};
    }
    const uint8_t zero = InputZeroOf(arguments);
    const uint8_t* rows = input_.Stage(arguments.input<uint8_t>(kInput), zero, workspace);
    const IntegerData integers{terms_(arguments), input_.ValueOf(zero),
                               zero_count_ > 0 ? weight_zeros : nullptr};
    gemm_.Run({.a = reinterpret_cast<const float*>(rows),
               .b = is_packed_ ? arguments.input<int32_t>(kWeight) + kPrefaceWords : own_panels,
               .bias = nullptr,
               .residual = arguments.input<float>(kResidual),
               .output = arguments.outputs[0],
               .workspace = nullptr,
               .integers = &integers});
  }

 private:
  GemmShape ShapeOf(const Method& method, const GemmTile& tile, const Problem& problem) const {
    GemmShape shape = method.is_conv ? ShapeOfConv(problem) : ShapeOfMatMul(problem);
    shape.integer_tile = &tile;
    shape.has_b_zeros = problem.has_input(kWeightZero);
    return shape;
  }

  GemmShape ShapeOfConv(const Problem& problem) const {
    const int64_t columns = problem.output().shape()[1] / groups_;
    const auto per_group = [&](int64_t step) { return Layout{{groups_}, {step}}; };
    return {.rows = input_.rows(),
            .segments = input_.segments(),
            .columns = columns,
            .output_pitch = problem.output().layout.PixelPitch(),
            .residual_pitch =
                problem.has_input(kResidual) ? problem.input(kResidual).layout.PixelPitch() : 0,
            .batch = {.a = per_group(input_.group_step()),
                      .b = per_group(weights_.group_words()),
                      .output = per_group(columns),
                      .residual = per_group(columns),
                      .bias_step = columns,
                      .shares_rows = true}};
  }

  GemmShape ShapeOfMatMul(const Problem& problem) const {
    const int64_t depth = input_.segments()[0].depth;
    Layout a = input_.rows();
    a.shape.push_back(depth);
    a.strides.push_back(1);
    const Layout& weight = problem.input(kWeight).layout;
    Layout b = Layout::Dense(weight.Axes(0, weight.rank() - 2).shape);
    for (int64_t& stride : b.strides) {
      stride *= weights_.group_words();
    }
    for (const int64_t size : {depth, problem.output().shape().back()}) {
      b.shape.push_back(size);
      b.strides.push_back(0);
    }
    return GemmShapeOf({a, b,
                        problem.has_input(kResidual) ? problem.input(kResidual).layout : Layout{},
                        problem.output().layout});
  }

  int64_t groups_;
  IntegerInput input_;
  IntegerWeights weights_;
  Gemm gemm_;
  bool is_packed_;
  FilterTermsBinder terms_;
  int64_t zero_count_ = 0;  // Of the weight's zero points, once each filter has its own.
  int64_t zero_step_ = 0;
  ops::Scratch scratch_;
  // Offsets in the workspace, which starts with the input.
  size_t panels_at_ = 0;
  size_t rows_at_ = 0;
  size_t zeros_at_ = 0;
};

PreparedKernel PrepareProduct(const Method& method, const Problem& problem) {
  if (!problem.input(kWeight).packed || method.tiles.size() == 1) {
    const IntegerProduct product(method, *method.tiles.back(), problem);
    return {product, product.workspace_bytes()};
  }
  std::vector<IntegerProduct> products;
  size_t workspace_bytes = 0;
  for (const GemmTile* tile : method.tiles) {
    workspace_bytes =
        std::max(workspace_bytes, products.emplace_back(method, *tile, problem).workspace_bytes());
  }
  return {[products = std::move(products)](const Arguments& arguments) {
            products[*arguments.input<int32_t>(kWeight)](arguments);
          },
          workspace_bytes};
}

void AddMethods(KernelList& list, const std::vector<const GemmTile*>& tiles) {
  for (const bool is_conv : {false, true}) {
    const Method method{is_conv, tiles};
    list.AddForAnyType(is_conv ? schema::QuantizedConv::kName : schema::MatMul::kName,
                       Format("int8_{}", tiles[0]->name), std::bind_front(SupportsProduct, method),
                       std::bind_front(PrepareProduct, method));
    if (!is_conv) list.kernels.back().encodings = {"int8"};
  }
}

}  // namespace
}  // namespace infini::cpu::quantized

void infini::cpu::AddInt8Gemms(KernelList& list) {
  const std::vector<const GemmTile*> tiles = NarrowTiles();
  // Every instruction set starts with a tile for int16, which takes the bytes widened.
  std::vector<const GemmTile*> without_extension = {tiles[0]};
  for (const GemmTile* tile : tiles) {
    if (tile->saturating_words > 0) without_extension.insert(without_extension.begin(), tile);
  }
  quantized::AddMethods(list, without_extension);
  for (const GemmTile* tile : tiles) {
    if (tile->extension != Extension::kNone && ValuesPerWord(tile->factors) == kWordBytes)
      quantized::AddMethods(list, {tile});
  }
}
