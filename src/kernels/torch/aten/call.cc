#include "kernels/torch/aten/call.h"

#include <vector>

namespace infini::aten {
namespace {

std::vector<int64_t> ReversedAxes(const ops::Layout& layout) {
  std::vector<int64_t> axes;
  for (size_t axis = 0; axis < layout.rank(); ++axis) {
    if (layout.strides[axis] < 0) axes.push_back(static_cast<int64_t>(axis));
  }
  return axes;
}

Tensor Flipped(const Tensor& tensor, const std::vector<int64_t>& axes) {
  return axes.empty() ? tensor : tensor.flip(axes);
}

}  // namespace

std::optional<at::ScalarType> ScalarTypeOf(ops::DataType dtype) {
  using enum ops::DataType;
  switch (dtype) {
    case kBool: return at::kBool;
    case kUInt8: return at::kByte;
    case kInt8: return at::kChar;
    case kInt16: return at::kShort;
    case kInt32: return at::kInt;
    case kInt64: return at::kLong;
    case kFloat16: return at::kHalf;
    case kBFloat16: return at::kBFloat16;
    case kFloat32: return at::kFloat;
    case kFloat64: return at::kDouble;
    default: return std::nullopt;
  }
}

at::TensorOptions Call::OptionsFor(ops::DataType dtype) const {
  return at::TensorOptions(device_).dtype(ScalarTypeOf(dtype));
}

Tensor Call::Borrow(const void* data, ops::DataType dtype, const ops::Layout& layout) const {
  const at::IntArrayRef shape(layout.shape.data(), layout.rank());
  if (layout.count() == 0) return at::empty(shape, OptionsFor(dtype));
  std::vector<int64_t> strides;
  for (const int64_t stride : layout.strides) {
    strides.push_back(std::abs(stride));
  }
  auto* lowest =
      static_cast<std::byte*>(const_cast<void*>(data)) + ops::Span({dtype, layout}).begin;
  return at::for_blob(lowest, shape)
      .strides(strides)
      .options(OptionsFor(dtype))
      .target_device(device_)
      .make_tensor();
}

Tensor Call::View(size_t input, const ops::Layout& layout, int64_t offset) const {
  const ops::DataType dtype = problem_.input(input).dtype;
  const std::byte* first =
      arguments_.input<std::byte>(input) + offset * static_cast<int64_t>(SizeOf(dtype));
  return Flipped(Borrow(first, dtype, layout), ReversedAxes(layout));
}

Tensor Call::Wide(size_t input) const {
  return IsHalf(problem_.input(input).dtype) ? (*this)[input].to(at::kFloat) : (*this)[input];
}

Tensor Call::out() const {
  const ops::Operand& output = problem_.output();
  if (!ReversedAxes(output.layout).empty()) return at::empty(shape(), options());
  return Borrow(arguments_.outputs[0], output.dtype, output.layout);
}

void Call::Deliver(const Tensor& result, size_t output) const {
  const ops::Operand& operand = problem_.output(output);
  const Tensor target = Borrow(arguments_.outputs[output], operand.dtype, operand.layout);
  const Tensor source = Flipped(result.expand(target.sizes()), ReversedAxes(operand.layout));
  if (source.const_data_ptr() != target.const_data_ptr() || source.strides() != target.strides()) {
    target.copy_(source);
  }
}

}  // namespace infini::aten
