// The causal convolution and the gated delta rule. A task holds its state as float32 in its own
// memory, from a sequence's first token to its last.
#include <algorithm>
#include <cmath>

#include "infini/ops/scratch.h"
#include "kernels/cpu/kernels.h"
#include "ops/host/parallel.h"
#include "ops/sequences/stateful_layer.h"

namespace infini::cpu {
namespace {

using ops::StatefulSequences;

// Between a part of an operand, of any strides, and dense float32.
class Converter {
 public:
  enum Direction { kWidening, kNarrowing };

  Converter(Direction direction, rt::DataType dtype, const Layout& part) {
    if (part.count() == 0) return;
    const ops::Operand stored{dtype, part};
    const ops::Operand wide{rt::DataType::kFloat32, Layout::Dense(part.shape)};
    kernel_ = direction == kWidening ? PrepareConversion(stored, wide, 1)
                                     : PrepareConversion(wide, stored, 1);
  }

  size_t workspace_bytes() const { return kernel_.workspace_bytes; }
  void Run(const void* source, void* target, void* workspace) const {
    if (kernel_.run) kernel_.run({&source, &target, workspace, nullptr});
  }

 private:
  PreparedKernel kernel_;
};

// Of the last two axes.
Layout MatrixOf(const ops::Operand& operand, bool is_transposed) {
  Layout matrix = operand.layout.Axes(operand.layout.rank() - 2, operand.layout.rank());
  if (is_transposed) {
    std::swap(matrix.shape[0], matrix.shape[1]);
    std::swap(matrix.strides[0], matrix.strides[1]);
  }
  return matrix;
}

class StatefulKernel {
 public:
  size_t workspace_bytes() const { return threads_ * worker_.bytes(); }

 protected:
  using Positions = std::initializer_list<int64_t>;

  StatefulKernel(const Problem& problem, bool transposes_state)
      : layer_(problem),
        type_(FloatTypeOf(layer_.output.dtype)),
        threads_(problem.threads),
        load_state_(Converter::kWidening, layer_.final_states.dtype,
                    MatrixOf(problem.input(StatefulSequences::kStates), transposes_state)),
        store_state_(Converter::kNarrowing, layer_.final_states.dtype,
                     MatrixOf(layer_.final_states, transposes_state)),
        converting_(worker_.Reserve(
            std::max(load_state_.workspace_bytes(), store_state_.workspace_bytes()))) {}

  float* At(const Arguments& arguments, int worker, size_t offset) const {
    return reinterpret_cast<float*>(static_cast<std::byte*>(arguments.workspace) +
                                    worker * worker_.bytes() + offset);
  }

  const void* InputAt(const Arguments& arguments, size_t input, Positions positions) const {
    return ops::Advance(arguments.inputs[input], layer_.inputs[input].value().dtype,
                        layer_.OffsetOf(input, positions));
  }

  void LoadState(const Arguments& arguments, int worker, Positions positions, float* state) const {
    load_state_.Run(InputAt(arguments, StatefulSequences::kStates, positions), state,
                    At(arguments, worker, converting_));
  }

  void StoreState(const Arguments& arguments, int worker, Positions positions,
                  const float* state) const {
    const ops::Operand& kept = layer_.final_states;
    store_state_.Run(state,
                     ops::Advance(arguments.outputs[1], kept.dtype,
                                  StatefulSequences::OffsetIn(kept, positions)),
                     At(arguments, worker, converting_));
  }

  void StoreRow(const Arguments& arguments, Positions positions, const float* row) const {
    void* target =
        Advance(arguments.outputs[0], type_, StatefulSequences::OffsetIn(layer_.output, positions));
    Simd().norms->scale[type_](row, 1, target, layer_.output.shape().back());
  }

  StatefulSequences layer_;
  FloatType type_;
  int threads_;
  ops::Scratch worker_;

 private:
  Converter load_state_;
  Converter store_state_;
  size_t converting_;
};

class CausalConvKernel : public StatefulKernel {
 public:
  explicit CausalConvKernel(const Problem& problem)
      : StatefulKernel(problem, true),
        channels_(layer_.output.shape()[2]),
        taps_(problem.input(Conv::kWeight).shape()[1]),
        load_weight_(Converter::kWidening, layer_.output.dtype,
                     MatrixOf(problem.input(Conv::kWeight), true)),
        weight_(worker_.Reserve(FloatBytes(taps_ * channels_))),
        loading_(worker_.Reserve(load_weight_.workspace_bytes())),
        rows_(worker_.Reserve(FloatBytes((taps_ + 2) * channels_))) {}

  void operator()(const Arguments& arguments) const {
    layer_.Begin(arguments);
    load_weight_.Run(arguments.inputs[Conv::kWeight], At(arguments, 0, weight_),
                     At(arguments, 0, loading_));
    ops::ParallelFor(threads_, layer_.sequences, [&](int64_t index, int worker) {
      Convolve(arguments, layer_.At(arguments, index), worker);
    });
  }

 private:
  using Conv = schema::CausalConv;

  void Convolve(const Arguments& arguments, const StatefulSequences::Sequence& sequence,
                int worker) const {
    const float* weight = At(arguments, 0, weight_);
    float* ring = At(arguments, worker, rows_);  // The last inputs, from the state's first on.
    float* sums = ring + taps_ * channels_;
    const float* bias = Widen(arguments.inputs[Conv::kBias], type_, channels_, sums + channels_);
    const auto row = [&](int64_t index) { return ring + index % taps_ * channels_; };
    LoadState(arguments, worker, {sequence.source}, ring);
    const int64_t length = sequence.end - sequence.begin;
    for (int64_t done = 0; done < length; ++done) {
      const int64_t token = sequence.begin + done;
      float* newest = row(done + taps_ - 1);
      const float* input = Widen(InputAt(arguments, Conv::kInput, {sequence.batch, token}), type_,
                                 channels_, newest);
      if (input != newest) std::copy_n(input, channels_, newest);
      bias != nullptr ? std::copy_n(bias, channels_, sums) : std::fill_n(sums, channels_, 0.0F);
      for (int64_t tap = 0; tap < taps_; ++tap) {
        Simd().serving->add_products(weight + tap * channels_, row(done + tap), sums, channels_);
      }
      StoreRow(arguments, {sequence.batch, token}, sums);
    }
    std::rotate(ring, row(length), sums);
    StoreState(arguments, worker, {sequence.target}, ring);
  }

  int64_t channels_;
  int64_t taps_;
  Converter load_weight_;
  size_t weight_;
  size_t loading_;
  size_t rows_;
};

class DeltaRuleKernel : public StatefulKernel {
 public:
  explicit DeltaRuleKernel(const Problem& problem)
      : StatefulKernel(problem, false),
        normalizes_(problem.attributes.GetBool("normalize")),
        heads_(layer_.output.shape()[2]),
        rows_(layer_.output.shape()[3]),
        size_(problem.input(Delta::kKey).shape()[3]),
        group_(heads_ / problem.input(Delta::kKey).shape()[2]),
        state_(worker_.Reserve(FloatBytes(rows_ * size_))),
        vectors_(worker_.Reserve(FloatBytes(2 * (rows_ + size_)))) {}

  void operator()(const Arguments& arguments) const {
    layer_.Begin(arguments);
    ops::ParallelFor(threads_, layer_.sequences * heads_, [&](int64_t task, int worker) {
      RunHead(arguments, layer_.At(arguments, task / heads_), task % heads_, worker);
    });
  }

 private:
  using Delta = schema::GatedDeltaRule;

  void LoadVector(const void* stored, double factor, float* vector) const {
    const float* wide = Widen(stored, type_, size_, vector);
    if (normalizes_) factor /= std::sqrt(Simd().serving->square_sum(wide, size_) + Delta::kEpsilon);
    Simd().norms->scale[kFloat32](wide, static_cast<float>(factor), vector, size_);
  }

  void RunHead(const Arguments& arguments, const StatefulSequences::Sequence& sequence,
               int64_t head, int worker) const {
    float* state = At(arguments, worker, state_);
    float* query = At(arguments, worker, vectors_);
    float* key = query + size_;
    float* value = key + size_;
    float* output = value + rows_;
    const double scale = 1 / std::sqrt(static_cast<double>(std::max<int64_t>(size_, 1)));
    LoadState(arguments, worker, {sequence.source, head}, state);
    for (int64_t token = sequence.begin; token < sequence.end; ++token) {
      const Positions shared = {sequence.batch, token, head / group_};
      const Positions own = {sequence.batch, token, head};
      LoadVector(InputAt(arguments, Delta::kQuery, shared), scale, query);
      LoadVector(InputAt(arguments, Delta::kKey, shared), 1, key);
      Simd().serving->delta_step(
          {.state = state,
           .rows = rows_,
           .size = size_,
           .query = query,
           .key = key,
           .value = Widen(InputAt(arguments, Delta::kInput, own), type_, rows_, value),
           .decay = static_cast<float>(std::exp(layer_.Read(arguments, Delta::kDecay, own))),
           .beta = static_cast<float>(layer_.Read(arguments, Delta::kBeta, own)),
           .output = output});
      StoreRow(arguments, own, output);
    }
    StoreState(arguments, worker, {sequence.target, head}, state);
  }

  bool normalizes_;
  int64_t heads_;
  int64_t rows_;  // Of a state.
  int64_t size_;
  int64_t group_;
  size_t state_;
  size_t vectors_;
};

// The input, the output and `others` are read as contiguous rows.
template <typename Kernel>
void AddStatefulKernel(KernelList& list, const char* op, const std::vector<size_t>& others) {
  Support support{std::vector(others.back() + 1, Access::kAnyStrides), {Access::kUnitLastStride}};
  support.inputs[StatefulSequences::kInput] = Access::kUnitLastStride;
  for (const size_t input : others) {
    support.inputs[input] = Access::kUnitLastStride;
  }
  list.Add(
      op, "stateful", [support](const Signature&) { return support; },
      [](const Problem& problem) {
        const Kernel kernel(problem);
        return PreparedKernel{kernel, kernel.workspace_bytes()};
      });
}

}  // namespace

void AddStatefulLayers(KernelList& list) {
  using schema::CausalConv;
  using schema::GatedDeltaRule;
  AddStatefulKernel<CausalConvKernel>(list, CausalConv::kName, {CausalConv::kBias});
  AddStatefulKernel<DeltaRuleKernel>(list, GatedDeltaRule::kName,
                                     {GatedDeltaRule::kQuery, GatedDeltaRule::kKey});
}

}  // namespace infini::cpu
