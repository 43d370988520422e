#include "kernels/kernel_check.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>

namespace infini::test {
namespace {

struct Variant {
  int threads;
  bool packed;
};

std::vector<Array> EvaluateReference(const KernelCase& test) {
  std::vector<Array> widened;
  ops::Inputs inputs;
  for (const std::optional<Array>& input : test.inputs) {
    std::optional<ops::Tensor>& view = inputs.emplace_back();
    if (!input) continue;
    const bool is_float = IsFloat(input->view.dtype());
    view = widened.emplace_back(is_float ? Convert(input->view, DataType::kFloat64) : *input).view;
  }
  ops::Config config;
  config.set_implementation_index(ops::kReferenceImplementation);
  return ops::Evaluate(ops::FindOperator(test.op), test.attributes, inputs, config);
}

// Tight storage lets a sanitizer see a read past the end, and gaps of NaN show a stray read or
// write.
Array Arrange(const Array& array, ops::Access access) {
  const bool is_tight = array.view.dtype() != DataType::kFloat32 || RandomInt(0, 2) == 0;
  return is_tight ? Array::CopyOf(array.view, access) : Scatter(array, access);
}

std::vector<double> RunVariant(const KernelCase& test, const ops::Signature& signature,
                               const ops::KernelChoice& choice, Variant variant) {
  const size_t count = signature.inputs.size();
  ops::Problem problem{signature.attributes, {}, {}, {}, variant.threads};
  problem.inputs.resize(count);
  std::vector<const void*> pointers(count);
  std::vector<rt::Buffer> storage;
  for (size_t index = 0; index < test.inputs.size(); ++index) {
    const std::optional<Array>& given = test.inputs[index];
    if (!given) continue;
    if (given->view.dtype() == DataType::kInt64) {
      pointers[index] = given->view.data();
      problem.inputs[index] = {DataType::kInt64, ops::Layout::Of(given->view), false,
                               Values(given->view)};
      continue;
    }
    const Array input = Arrange(*given, choice.support.InputAccess(index));
    const auto packing = std::ranges::find(choice.support.packings, index, &ops::Packing::input);
    const bool packed = variant.packed && packing != choice.support.packings.end();
    storage.push_back(packed ? packing->pack(input.view) : input.storage);
    pointers[index] = packed ? storage.back().data() : input.view.data();
    problem.inputs[index] = {input.view.dtype(), ops::Layout::Of(input.view), packed};
  }

  const Sizes shape = ToSizes(signature.outputs[0].shape.value()).value();
  Array output = Scatter(RandomFloats(shape, 1e6), choice.support.OutputAccess(0));
  problem.outputs = {{DataType::kFloat32, ops::Layout::Of(output.view)}};
  const ops::PreparedKernel prepared = choice.kernel->prepare(problem);
  const rt::Buffer workspace(prepared.workspace_bytes);
  std::memset(workspace.data(), 0xff, workspace.size());
  prepared.run({pointers.data(), &output.view.data(), workspace.data(), nullptr});
  EXPECT_TRUE(GapsAreIntact(output));
  return Values(output.view);
}

}  // namespace

void KernelTest::SetUp() {
  const char* wanted = std::getenv("INFINI_CPU_ISA");
  if (wanted != nullptr && ops::CpuInstructionSet() != wanted)
    GTEST_SKIP() << "this CPU lacks " << wanted;
}

std::vector<double> ReferenceResult(const KernelCase& test) {
  return Values(EvaluateReference(test)[0].view);
}

void CheckKernel(const KernelCase& test, const std::vector<double>& expected) {
  const ops::Definition& op = ops::FindOperator(test.op);
  const ops::Attributes attributes = op.Resolve(test.attributes);
  ops::Signature signature{attributes, {}, {}, test.allows_winograd};
  signature.inputs.resize(op.InputCount(test.inputs.size()));
  std::vector<const ops::TensorInfo*> infos(signature.inputs.size());
  std::string description = test.op;
  for (size_t index = 0; index < test.inputs.size(); ++index) {
    const std::optional<Array>& input = test.inputs[index];
    if (input)
      infos[index] = &signature.inputs[index].emplace(ops::TensorInfo::WithValues(input->view));
    description += " " + (input ? ToString(ops::ToDims(input->view.shape())) : "-");
  }
  signature.outputs = op.Infer(attributes, infos);
  SCOPED_TRACE(description);

  const ops::KernelChoice choice = ops::ChooseKernel(op, rt::Device::Type::kCpu, signature);
  ASSERT_EQ(choice.kernel->name, test.family + "." + std::string(ops::CpuInstructionSet()));
  for (const Variant variant : {Variant{1, true}, Variant{3, true}, Variant{2, false}}) {
    ASSERT_TRUE(AllClose(RunVariant(test, signature, choice, variant), expected, test.absolute,
                         test.relative))
        << variant.threads << " thread(s), packed: " << variant.packed;
  }
}

std::function<double(double)> AddRandomActivation(ops::Attributes& attributes) {
  switch (RandomInt(0, 4)) {
    case 0:
      attributes.Set({"activation", "relu"});
      return [](double x) { return std::max(x, 0.0); };
    case 1:
      attributes.Set({"activation", "clamp"});
      attributes.Set({"activation_parameters", ops::Floats{-0.5, 1}});
      return [](double x) { return std::clamp(x, -0.5, 1.0); };
    case 2:
      attributes.Set({"activation", "silu"});
      return [](double x) { return x / (1 + std::exp(-x)); };
    default: return [](double x) { return x; };
  }
}

}  // namespace infini::test
