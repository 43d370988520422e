// A module with one kernel: concat on Kunlun. It is made of copies within the device, so it needs
// no vendor's compiler. A kernel of arithmetic would launch its own code where this one copies.
#include <infini/ops.h>

#include <memory>
#include <vector>

namespace {

namespace ops = infini::ops;
namespace rt = infini::rt;

// Once per model: accept or decline, and state the layouts that the kernel needs.
ops::Support Supports(const ops::Signature& signature) {
  if (signature.inputs.size() > 64) return ops::Support::Decline("joins at most 64 tensors");
  return {std::vector(signature.inputs.size(), ops::Access::kDense), {ops::Access::kDense}};
}

// Once per set of shapes: work out all that does not depend on the pointers.
ops::PreparedKernel Prepare(const ops::Problem& problem) {
  const ops::Layout& output = problem.output().layout;
  const std::int64_t axis = problem.attributes.GetInt("axis");
  const std::int64_t rows = output.Axes(0, axis < 0 ? axis + output.rank() : axis).count();
  std::vector<std::size_t> row_bytes;
  row_bytes.reserve(problem.inputs.size());
  for (std::size_t index = 0; index < problem.inputs.size(); ++index) {
    const ops::Operand& input = problem.input(index);
    row_bytes.push_back(input.layout.count() / rows * rt::SizeOf(input.dtype));
  }

  // Once per call: queue the work on the caller's stream, and do not wait.
  return {[=, driver = rt::DriverFor(problem.device),
           index = problem.device.index()](const ops::Arguments& arguments) {
    char* target = arguments.output<char>();
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::size_t part = 0; part < row_bytes.size(); ++part) {
        const char* source = arguments.input<char>(part) + row * row_bytes[part];
        // The engine may have put a part in its place already.
        if (row_bytes[part] > 0 && source != target) {
          driver->Copy(index, target, source, row_bytes[part], rt::CopyKind::kDeviceToDevice,
                       arguments.stream);
        }
        target += row_bytes[part];
      }
    }
  }};
}

void Register() {
  ops::RegisterKernel({"concat", rt::Device::Type::kKunlun, "example.copies", Supports, Prepare});
}

}  // namespace

INFINI_KERNEL_MODULE(Register)
