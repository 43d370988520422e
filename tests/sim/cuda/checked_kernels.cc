// An emulated kernel could use host memory, which a real one cannot. So the linker puts this in
// place of the module's calls to RegisterKernel, and every run has its pointers checked first.
#include "base/format.h"
#include "infini/ops/kernel.h"
#include "sdk/machine.h"

namespace sim {
namespace {

namespace ops = infini::ops;

struct Operands {
  std::vector<std::optional<ops::Operand>> inputs;
  std::vector<ops::Operand> outputs;
  size_t workspace_bytes;

  std::vector<Reach> ReachesOf(const ops::Arguments& arguments) const {
    std::vector<Reach> reaches;
    const auto add = [&](const void* data, const ops::Operand& operand) {
      const ops::Span span(operand);
      if (data == nullptr || span.bytes == 0) return;
      reaches.push_back(operand.packed
                            ? Reach{data, 1}
                            : Reach{static_cast<const char*>(data) + span.begin, span.bytes});
    };
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (inputs[index]) add(arguments.inputs[index], *inputs[index]);
    }
    for (size_t index = 0; index < outputs.size(); ++index) {
      add(arguments.outputs[index], outputs[index]);
    }
    if (workspace_bytes > 0) reaches.push_back({arguments.workspace, workspace_bytes});
    if (arguments.finding != nullptr) reaches.push_back({arguments.finding, sizeof(ops::Finding)});
    return reaches;
  }
};

ops::PreparedKernel PrepareChecked(const ops::PrepareFunction& prepare,
                                   const ops::Problem& problem) {
  ops::PreparedKernel kernel = prepare(problem);
  kernel.run = [run = kernel.run, device = problem.device.index(),
                operands = Operands{problem.inputs, problem.outputs, kernel.workspace_bytes}](
                   const ops::Arguments& arguments) {
    if (Status([&] { RequireReachable(operands.ReachesOf(arguments), device); }) != 0) {
      infini::Fail("the kernel was given memory that its device cannot reach");
    }
    run(arguments);
  };
  return kernel;
}

}  // namespace

void RegisterPlainKernel(ops::Kernel kernel) asm("__real_" SIM_REGISTER_KERNEL);
void RegisterCheckedKernel(ops::Kernel kernel) asm("__wrap_" SIM_REGISTER_KERNEL);

void RegisterCheckedKernel(ops::Kernel kernel) {
  kernel.prepare = std::bind_front(PrepareChecked, kernel.prepare);
  RegisterPlainKernel(std::move(kernel));
}

}  // namespace sim
