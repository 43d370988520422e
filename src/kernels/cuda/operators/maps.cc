#include "kernels/cuda/operators/maps.h"

#include <algorithm>

#include "kernels/cuda/operators/walks.h"

namespace infini::cuda {
namespace {

// Below this, most of a tile's threads would idle.
constexpr int64_t kLeastTransposedSize = 8;

std::variant<Map, TransposeCall> MethodOfCopy(DataType dtype, const Layout& source,
                                              const Layout& target) {
  Axes axes = ops::CollapseAxes({target, source});
  const ops::LoopAxis columns = axes[0];
  const auto rows = std::find_if(axes.begin() + 1, axes.end(), [](const auto& axis) {
    return axis.strides[1] == 1 && axis.size >= kLeastTransposedSize;
  });
  if (rows == axes.end() || columns.size < kLeastTransposedSize || columns.strides[0] != 1 ||
      columns.strides[1] == 0 || columns.strides[1] == 1) {
    return Map(MapKind::kCopy, {dtype, target}, {{dtype, source}});
  }
  TransposeCall call{.matrices = {},
                     .rows = rows->size,
                     .columns = columns.size,
                     .output_row_step = rows->strides[0],
                     .input_column_step = columns.strides[1],
                     .output = {nullptr, dtype},
                     .input = {nullptr, dtype}};
  axes.erase(rows);
  axes.erase(axes.begin());
  call.matrices = WalkAlong(axes);
  return call;
}

}  // namespace

std::optional<Unary> FindUnary(std::string_view name) {
  if (name.empty()) return Unary::kNone;
#define INFINI_MATCH(function, expression) \
  if (name == #function) return Unary::function;
  INFINI_COMMON_UNARY(INFINI_MATCH)
  INFINI_RARE_UNARY(INFINI_MATCH)
#undef INFINI_MATCH
  return std::nullopt;
}

Activation ActivationNamed(std::string_view name, const ops::Floats& parameters) {
  const double p = parameters.empty() ? 0 : parameters.front();
  const double q = parameters.empty() ? 0 : parameters.back();
  return {FindUnary(name).value(), p, q};
}

Activation ActivationOf(const ops::Attributes& attributes) {
  return ActivationNamed(attributes.GetString("activation"),
                         attributes.GetFloats("activation_parameters"));
}

Map::Map(MapKind kind, const Operand& output, const std::vector<Operand>& inputs,
         Activation activation, double alpha)
    : call_{{kind, activation, alpha}, {}, {nullptr, output.dtype}, {}} {
  std::vector<Layout> layouts = {output.layout};
  for (size_t index = 0; index < inputs.size(); ++index) {
    call_.inputs[index].type = inputs[index].dtype;
    layouts.push_back(inputs[index].layout.BroadcastTo(output.shape()));
  }
  call_.walk = WalkOf(layouts, MapLanes(call_));
}

void Map::Run(void* output, const std::array<const void*, 3>& inputs, void* stream,
              ops::Finding* error_flag) const {
  MapCall call = call_;
  call.output.data = output;
  for (size_t index = 0; index < inputs.size(); ++index) {
    call.inputs[index].data = inputs[index];
  }
  call.error_flag = error_flag;
  LaunchMap(call, stream);
}

Copy::Copy(DataType dtype, const Layout& source, const Layout& target)
    : method_(MethodOfCopy(dtype, source, target)) {}

void Copy::Run(const void* source, void* target, void* stream) const {
  if (const Map* map = std::get_if<Map>(&method_)) return map->Run(target, {source}, stream);
  TransposeCall call = std::get<TransposeCall>(method_);
  call.input.data = source;
  call.output.data = target;
  LaunchTranspose(call, stream);
}

PadCall PadCallOf(DataType dtype, PadMode mode, const Layout& kept, const Sizes& before,
                  const Layout& output) {
  if (output.rank() > kMaxAxes) {
    throw Error(StrCat("it has ", output.rank(), " axes, but the limit is ", kMaxAxes),
                Error::Kind::kNotSupported);
  }
  PadCall call{mode, output.count(), 0, {}, {nullptr, dtype}, {nullptr, dtype}, nullptr};
  const ops::AxisOrder order = output.Order();
  for (size_t position = order.size(); position-- > 0;) {
    const size_t axis = order[position];
    call.axes[call.rank++] = {Divisor(output.shape[axis]), before[axis], kept.shape[axis],
                              output.strides[axis], kept.strides[axis]};
  }
  return call;
}

}  // namespace infini::cuda
