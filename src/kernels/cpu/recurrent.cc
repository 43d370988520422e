// Recurrent layers: at each step, one product with packed weights and one pass over the gates.
#include "infini/ops/schemas/recurrent.h"

#include "base/arithmetic.h"
#include "kernels/cpu/gemm/matrix_product.h"
#include "kernels/cpu/kernels.h"
#include "ops/host/parallel.h"

namespace infini::cpu {
namespace {

using Layer = schema::Recurrent;
using Cell = ops::RecurrentSettings::Cell;

// For each direction, the gates that take the hidden state. A GRU that resets first has its last
// gate in a matrix of its own.
struct RecurrentWeights {
  Layout layout;
  int64_t first_columns;

  RecurrentWeights(const Layout& weight, Cell cell)
      : layout(weight), first_columns(weight.shape[1] - (cell == Cell::kGru ? size() : 0)) {}

  int64_t size() const { return layout.shape[2]; }
  int64_t second_columns() const { return layout.shape[1] - first_columns; }
  int64_t first_floats() const {
    return RoundUp(PackedFloats(size(), first_columns), kFloatsPerLine);
  }
  int64_t direction_floats() const {
    return first_floats() + RoundUp(PackedFloats(size(), second_columns()), kFloatsPerLine);
  }
  int64_t floats() const { return layout.shape[0] * direction_floats(); }

  void Pack(const float* weight, float* packed) const {
    const Sizes transposed = {layout.strides[2], layout.strides[1]};
    for (int64_t direction = 0; direction < layout.shape[0]; ++direction) {
      const float* source = weight + direction * layout.strides[0];
      float* target = packed + direction * direction_floats();
      PackRows(source, kFloat32, {{size(), first_columns}, transposed}, 0, size(), target);
      if (second_columns() == 0) continue;
      PackRows(source + first_columns * layout.strides[1], kFloat32,
               {{size(), second_columns()}, transposed}, 0, size(), target + first_floats());
    }
  }
};

// A task is one direction of a part of the batch, through all the steps.
class RecurrentLayer {
 public:
  explicit RecurrentLayer(const Problem& problem)
      : settings_(problem.attributes),
        weights_(problem.input(Layer::kWeight).layout, settings_.cell),
        is_packed_(problem.input(Layer::kWeight).packed),
        projected_(problem.input(Layer::kProjected).layout),
        all_(problem.output(Layer::kAll).layout),
        size_(weights_.size()),
        gates_(weights_.layout.shape[1]),
        threads_(problem.threads) {
    constexpr int64_t kFewestRows = 6;
    const int64_t work = steps() * batch() * gates_ * size_;
    if (work < 32 * ops::kMinTaskCost) threads_ = 1;
    const int64_t wanted = CeilDivide<int64_t>(threads_, directions());
    // The parts are even, so none is left with the one row that a GEMV would sum in another order.
    parts_ = std::clamp<int64_t>(batch() / kFewestRows, 1, wanted);
    part_rows_ = CeilDivide(batch(), parts_);
    // With only one task, the threads share each product instead.
    const int inner_threads = tasks() == 1 ? threads_ : 1;
    for (const int64_t rows : {part_rows_, batch() / parts_}) {
      for (const int64_t columns : {weights_.first_columns, weights_.second_columns()}) {
        if (columns == 0) continue;
        const GemmShape shape{.rows = {{rows}, {size_}},
                              .segments = {{0, size_}},
                              .columns = columns,
                              .output_pitch = gates_,
                              .residual_pitch = 0,
                              .batch = {}};
        const MatrixProduct& product = products_.emplace_back(shape, Activation(), inner_threads);
        product_floats_ =
            std::max(product_floats_, RoundUp(product.workspace_floats(), kFloatsPerLine));
      }
    }
  }

  size_t workspace_bytes() const { return FloatBytes(weight_floats() + threads_ * own_floats()); }

  void operator()(const Arguments& arguments) const {
    auto* workspace = static_cast<float*>(arguments.workspace);
    const auto* weights = arguments.input<float>(Layer::kWeight);
    if (!is_packed_) weights_.Pack(std::exchange(weights, workspace), workspace);
    ops::ParallelFor(threads_, tasks(), [&](int64_t task, int worker) {
      const int64_t direction = task % directions();
      RunPart(arguments, weights + direction * weights_.direction_floats(), direction,
              task / directions(), workspace + weight_floats() + worker * own_floats());
    });
  }

 private:
  int64_t steps() const { return all_.shape[0]; }
  int64_t directions() const { return all_.shape[1]; }
  int64_t batch() const { return all_.shape[2]; }
  int64_t tasks() const { return directions() * parts_; }
  int64_t weight_floats() const { return is_packed_ ? 0 : weights_.floats(); }
  int64_t own_floats() const {
    return product_floats_ + RoundUp(part_rows_ * (gates_ + 2 * size_), kFloatsPerLine);
  }

  CellKernel KernelOfCell() const {
    const CellKernels& kernels = *Simd().cells;
    switch (settings_.cell) {
      case Cell::kTanh: return kernels.tanh_cell;
      case Cell::kRelu: return kernels.relu_cell;
      case Cell::kGru: return kernels.gru_cell_after_reset;
      case Cell::kLinearGru: return kernels.gru_cell;
      default: return kernels.lstm_cell;
    }
  }

  void RunPart(const Arguments& arguments, const float* weights, int64_t direction, int64_t part,
               float* scratch) const {
    const int64_t first = batch() * part / parts_;
    const int64_t rows = batch() * (part + 1) / parts_ - first;
    const MatrixProduct* products = &products_[rows == part_rows_ ? 0 : products_.size() / 2];
    float* recalled = scratch + product_floats_;
    float* hidden = recalled + rows * gates_;
    float* memory = hidden + rows * size_;
    const int64_t state = (direction * batch() + first) * size_;
    const auto* first_memory = arguments.input<float>(Layer::kMemory);
    std::copy_n(arguments.input<float>(Layer::kHidden) + state, rows * size_, hidden);
    if (first_memory != nullptr) {
      std::copy_n(first_memory + state, rows * size_, memory);
    } else {
      std::fill_n(memory, rows * size_, 0.0F);
    }
    const auto* lengths = arguments.input<int64_t>(Layer::kLengths);
    const auto bias_from = [&](int64_t column) {
      const auto* bias = arguments.input<float>(Layer::kBias);
      return bias != nullptr ? bias + direction * gates_ + column : nullptr;
    };

    for (int64_t done = 0; done < steps(); ++done) {
      const int64_t step = settings_.IsReversed(direction) ? steps() - 1 - done : done;
      const auto is_active = [&](int64_t row) {
        return lengths == nullptr || step < lengths[first + row];
      };
      const float* projected = arguments.input<float>(Layer::kProjected) +
                               step * projected_.strides[0] + first * projected_.strides[1] +
                               direction * projected_.strides[2];
      const auto apply = [&](CellKernel cell) {
        for (int64_t row = 0; row < rows; ++row) {
          if (!is_active(row)) continue;
          cell({projected + row * projected_.strides[1], recalled + row * gates_,
                hidden + row * size_, memory + row * size_, size_});
        }
      };
      products[0].Run({hidden, weights, bias_from(0), nullptr, recalled, scratch});
      if (settings_.cell == Cell::kGru) {
        apply(Simd().cells->gru_reset);
        products[1].Run({memory, weights + weights_.first_floats(), bias_from(2 * size_), nullptr,
                         recalled + 2 * size_, scratch});
      }
      apply(KernelOfCell());
      for (int64_t row = 0; row < rows; ++row) {
        float* output = arguments.output<float>(Layer::kAll) + step * all_.strides[0] +
                        direction * all_.strides[1] + (first + row) * all_.strides[2];
        is_active(row) ? std::copy_n(hidden + row * size_, size_, output)
                       : std::fill_n(output, size_, 0.0F);
      }
    }
    if (first_memory == nullptr) std::fill_n(memory, rows * size_, 0.0F);
    std::copy_n(hidden, rows * size_, arguments.output<float>(Layer::kLastHidden) + state);
    std::copy_n(memory, rows * size_, arguments.output<float>(Layer::kLastMemory) + state);
  }

  ops::RecurrentSettings settings_;
  RecurrentWeights weights_;
  bool is_packed_;
  Layout projected_;
  Layout all_;
  int64_t size_;
  int64_t gates_;  // Their number times the size.
  int threads_;
  int64_t parts_;
  int64_t part_rows_;                    // The most in one.
  std::vector<MatrixProduct> products_;  // For the larger parts, then for the smaller.
  int64_t product_floats_ = 0;
};

Support SupportsRecurrent(const Signature& signature) {
  if (signature.outputs[0].dtype != rt::DataType::kFloat32)
    return Support::Decline("needs float32");
  const Cell cell = ops::RecurrentSettings(signature.attributes).cell;
  const auto pack = [cell](const ops::Tensor& tensor) {
    const RecurrentWeights weights(Layout::Of(tensor), cell);
    rt::Buffer packed(FloatBytes(weights.floats()));
    weights.Pack(static_cast<const float*>(tensor.data()), AsFloats(packed));
    return packed;
  };
  Support support{.inputs = {Access::kUnitLastStride, Access::kAnyStrides, Access::kDense,
                             Access::kDense, Access::kDense, Access::kDense},
                  .outputs = {Access::kUnitLastStride, Access::kDense, Access::kDense}};
  if (signature.outputs[0].shape) {
    support.packings = {
        {Layer::kWeight, PanelFormat(cell == Cell::kGru ? "gru" : "recurrent"), pack}};
  }
  return support;
}

}  // namespace

void AddRecurrent(KernelList& list) {
  list.AddForAnyType(Layer::kName, "gemm", SupportsRecurrent, [](const Problem& problem) {
    const RecurrentLayer layer(problem);
    return PreparedKernel{layer, layer.workspace_bytes()};
  });
}

}  // namespace infini::cpu
