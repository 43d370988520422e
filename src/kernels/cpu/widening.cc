// Lets a float32 kernel serve the 16-bit floats.
#include <algorithm>

#include "infini/ops/scratch.h"
#include "kernels/cpu/kernels.h"

namespace infini::cpu {
namespace {

constexpr rt::DataType kWide = rt::DataType::kFloat32;

// A packed constant is float32 whatever it was before.
void WidenPackings(Support& support) {
  for (ops::Packing& packing : support.packings) {
    packing.pack = [pack = std::move(packing.pack)](const ops::Tensor& tensor) {
      if (tensor.dtype() == kWide) return pack(tensor);
      const ops::Operand wide{kWide, Layout::Dense(tensor.shape())};
      const rt::Buffer copy(FloatBytes(wide.layout.count()));
      const void* source = tensor.data();
      void* target = copy.data();
      PrepareConversion({tensor.dtype(), Layout::Of(tensor)}, wide, 1)
          .run({&source, &target, nullptr, nullptr});
      return pack(ops::Tensor(target, tensor.shape()));
    };
  }
}

Support SupportFor(const SupportsFunction& supports, const Problem& problem) {
  Signature signature{problem.attributes, {}, {}};
  for (const std::optional<ops::Operand>& input : problem.inputs) {
    std::optional<ops::TensorInfo>& info = signature.inputs.emplace_back();
    if (input) info = ops::TensorInfo::Of(input->dtype, input->shape());
  }
  signature.outputs = {ops::TensorInfo::Of(problem.output().dtype, problem.output().shape())};
  return supports(signature);
}

class Widened {
 public:
  Widened(Problem problem, const Support& support, const ops::PrepareFunction& prepare,
          const std::vector<size_t>& typed_inputs)
      : input_count_(problem.inputs.size()) {
    for (size_t index = 0; index < input_count_; ++index) {
      std::optional<ops::Operand>& input = problem.inputs[index];
      if (!input || !IsHalf(input->dtype)) continue;
      if (input->packed) {
        input->dtype = kWide;
      } else if (std::ranges::count(typed_inputs, index) == 0) {
        const ops::Operand wide = WideForm(*input, support.InputAccess(index));
        inputs_.push_back({index, Reserve(wide), PrepareConversion(*input, wide, problem.threads)});
        input = wide;
      }
    }
    const ops::Operand wide = WideForm(problem.output(), support.OutputAccess(0));
    output_ = {0, Reserve(wide), PrepareConversion(wide, problem.output(), problem.threads)};
    problem.outputs[0] = wide;
    kernel_ = prepare(problem);
  }

  std::string_view name() const { return kernel_.name; }
  size_t workspace_bytes() const { return copies_.bytes() + kernel_.workspace_bytes; }

  void operator()(const Arguments& arguments) const {
    auto* workspace = static_cast<std::byte*>(arguments.workspace);
    rt::SmallVector<const void*> inputs(arguments.inputs, arguments.inputs + input_count_);
    for (const Copy& copy : inputs_) {
      void* wide = workspace + copy.offset;
      copy.convert.run({&inputs[copy.index], &wide, nullptr, nullptr});
      inputs[copy.index] = wide;
    }
    void* wide = workspace + output_.offset;
    kernel_.run({inputs.data(), &wide, workspace + copies_.bytes(), nullptr});
    output_.convert.run({&wide, arguments.outputs, nullptr, nullptr});
  }

 private:
  struct Copy {
    size_t index = 0;
    size_t offset = 0;
    PreparedKernel convert;
  };

  static ops::Operand WideForm(const ops::Operand& operand, Access access) {
    if (access != Access::kAnyStrides) return {kWide, Layout::Dense(operand.shape(), access)};
    return {kWide, Layout::Dense(operand.shape(), operand.layout.Order())};
  }

  size_t Reserve(const ops::Operand& wide) {
    return copies_.Reserve(FloatBytes(wide.layout.count()));
  }

  size_t input_count_;
  ops::Scratch copies_;
  std::vector<Copy> inputs_;
  Copy output_;
  PreparedKernel kernel_;
};

}  // namespace

ops::PrepareFunction WideningHalves(ops::PrepareFunction prepare) {
  return [prepare = std::move(prepare)](const Problem& problem) -> PreparedKernel {
    if (!IsHalf(problem.output().dtype)) return prepare(problem);
    const Widened widened(problem, {}, prepare, {});
    return {.run = widened, .workspace_bytes = widened.workspace_bytes(), .name = widened.name()};
  };
}

void KernelList::AddWidening(std::string op, std::string_view family,
                             const SupportsFunction& supports, const ops::PrepareFunction& prepare,
                             const std::vector<size_t>& typed_inputs) {
  const auto supports_halves = [supports](const Signature& signature) {
    Support support = supports(signature);
    WidenPackings(support);
    return support;
  };
  Add(std::move(op), family, supports_halves, [=](const Problem& problem) -> PreparedKernel {
    if (problem.output().dtype == kWide) return prepare(problem);
    const Widened widened(problem, SupportFor(supports, problem), prepare, typed_inputs);
    return {.run = widened, .workspace_bytes = widened.workspace_bytes(), .name = widened.name()};
  });
}

}  // namespace infini::cpu
