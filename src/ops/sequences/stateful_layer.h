// What the layers that carry a state along each sequence share.
#pragma once

#include "infini/ops/schemas/serving.h"
#include "ops/host/copy.h"

namespace infini::ops {

// These two give the outputs of a StatefulLayer, and check all but the layer's own inputs. `state`
// is the shape of one state. Beside a float32 input the states have any float type, and beside 16
// bits they may be float32.
void StatefulType(Inference& inference);
void StatefulShape(Inference& inference, const Dims& state);

// For the CPU's kernels.
class StatefulSequences : public schema::StatefulLayer, public StateGeometry {
 public:
  struct Sequence {
    int64_t batch;  // The row that its tokens are in.
    int64_t begin;
    int64_t end;
    int64_t source;
    int64_t target;
  };

  explicit StatefulSequences(const Problem& problem);

  // Throws Error for a start or an index that is out of range, and for a target that another
  // sequence uses. Then it writes what no sequence does: the rest of the pool, and the padding.
  void Begin(const Arguments& arguments) const;
  Sequence At(const Arguments& arguments, int64_t index) const;

  // Of one of the inputs, at these positions along its first axes.
  int64_t OffsetOf(size_t input, std::initializer_list<int64_t> positions) const {
    return OffsetIn(inputs[input].value(), positions);
  }
  static int64_t OffsetIn(const Operand& operand, std::initializer_list<int64_t> positions);
  double Read(const Arguments& arguments, size_t input,
              std::initializer_list<int64_t> positions) const;

  std::vector<std::optional<Operand>> inputs;
  Operand output;
  Operand final_states;

 private:
  int64_t IndexAt(const Arguments& arguments, Input input, int64_t index) const;
  void Check(const Arguments& arguments) const;

  std::optional<StridedCopy> copy_pool_;
};

}  // namespace infini::ops
