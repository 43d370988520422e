#include "kernels/kernel_check.h"

#include <sys/auxv.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>

namespace infini::test {
namespace {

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
                               const ops::KernelChoice& choice, KernelVariant variant) {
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
  const DataType dtype = signature.outputs[0].dtype;
  const bool has_gaps = dtype == DataType::kFloat32;
  const Array noise = RandomFloats(shape, 1e6);
  Array output =
      has_gaps ? Scatter(noise, choice.support.OutputAccess(0))
               : Array::CopyOf(Convert(noise.view, dtype).view, choice.support.OutputAccess(0));
  problem.outputs = {{dtype, ops::Layout::Of(output.view)}};
  const ops::PreparedKernel prepared = choice.kernel->prepare(problem);
  const rt::Buffer workspace(prepared.workspace_bytes);
  std::memset(workspace.data(), 0xff, workspace.size());
  prepared.run({pointers.data(), &output.view.data(), workspace.data(), nullptr});
  EXPECT_TRUE(!has_gaps || GapsAreIntact(output));
  return Values(has_gaps ? output.view : Convert(output.view, DataType::kFloat64).view);
}

std::string Describe(const KernelCase& test) {
  std::string description = test.op;
  for (const std::optional<Array>& input : test.inputs) {
    description += " " + (input ? ToString(ops::ToDims(input->view.shape())) : "-");
  }
  return description;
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

ExpectedTiles::ExpectedTiles() {
  const std::string_view isa = ops::CpuInstructionSet();
  if (isa == "avx2" || isa == "avx512") int8 = "maddubs";
  if (isa == "avx2" || isa == "sse4") int16 = "madd";
  if (std::getenv("INFINI_CPU_DOT") != nullptr) return;
#if defined(__x86_64__)
  if (isa == "avx2" && __builtin_cpu_supports("avxvnni")) int8 = int16 = "vnni";
  if (isa != "avx512") return;
  if (__builtin_cpu_supports("avx512vnni")) int8 = int16 = "vnni";
  if (__builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd")) bfloat16 = "dot";
  if (__builtin_cpu_supports("amx-int8")) int8 = bfloat16 = "amx";
#elif defined(HWCAP2_BF16)
  if (isa != "neon") return;
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) int8 = "dot";
  if ((getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0) int8 = "i8mm";
  if ((getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0) bfloat16 = "dot";
#endif
}

std::vector<double> KernelResult(const KernelCase& test, KernelVariant variant) {
  const ops::Definition& op = ops::FindOperator(test.op);
  const ops::Attributes attributes = op.Resolve(test.attributes);
  ops::Signature signature{attributes, {}, {}, test.allows_winograd, test.precision};
  signature.inputs.resize(op.InputCount(test.inputs.size()));
  std::vector<const ops::TensorInfo*> infos(signature.inputs.size());
  for (size_t index = 0; index < test.inputs.size(); ++index) {
    const std::optional<Array>& input = test.inputs[index];
    if (input)
      infos[index] = &signature.inputs[index].emplace(ops::TensorInfo::WithValues(input->view));
  }
  signature.outputs = op.Infer(attributes, infos);

  const ops::KernelChoice choice = ops::ChooseKernel(op, rt::Device::Type::kCpu, signature);
  EXPECT_EQ(choice.kernel->name, test.family + "." + std::string(ops::CpuInstructionSet()));
  return RunVariant(test, signature, choice, variant);
}

void CheckKernel(const KernelCase& test, const std::vector<double>& expected) {
  SCOPED_TRACE(Describe(test));
  for (const KernelVariant variant : {KernelVariant{1, true}, {3, true}, {2, false}}) {
    ASSERT_TRUE(AllClose(KernelResult(test, variant), expected, test.absolute, test.relative))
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
