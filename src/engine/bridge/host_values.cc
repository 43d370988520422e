#include "engine/bridge/host_values.h"

#include <algorithm>

namespace infini::engine {
namespace {

ops::Inputs TensorsOf(const std::vector<const ops::Array*>& inputs) {
  ops::Inputs tensors;
  for (const ops::Array* input : inputs) {
    tensors.push_back(input != nullptr ? std::optional(input->view) : std::nullopt);
  }
  return tensors;
}

}  // namespace

std::vector<ops::Array> EvaluateOnHost(const ops::Definition& op, const ops::Attributes& attributes,
                                       const std::vector<const ops::Array*>& inputs, int threads) {
  if (op.view) {
    const std::optional<ops::Tensor> view = ops::ViewOf(op, attributes, TensorsOf(inputs));
    if (view) return {{inputs[0]->storage, *view}};
  }
  ops::Config config;
  config.set_thread_count(threads);
  return ops::Evaluate(op, attributes, TensorsOf(inputs), config);
}

ops::Array ConvertArray(const ops::Tensor& tensor, rt::DataType dtype) {
  const ops::Array input{{}, tensor};
  return EvaluateOnHost(ops::FindOperator("cast"), {{"to", std::string(NameOf(dtype))}}, {&input},
                        1)[0];
}

ops::Array IntegerArray(rt::DataType dtype, const ops::Sizes& shape, const ops::Sizes& values) {
  ops::Array array = ops::Array::Empty(rt::DataType::kInt64, ops::Layout::Dense(shape));
  std::ranges::copy(values, static_cast<int64_t*>(array.view.data()));
  return dtype == rt::DataType::kInt64 ? array : ConvertArray(array.view, dtype);
}

std::optional<ops::Array> ArrayOfValues(const std::vector<ops::TensorInfo>& outputs) {
  const ops::TensorInfo& info = outputs[0];
  if (outputs.size() > 1 || !info.values) return std::nullopt;
  const std::optional<ops::Sizes> values = ToSizes(*info.values);
  if (!values) return std::nullopt;
  return IntegerArray(info.dtype, ToSizes(info.shape.value()).value(), *values);
}

}  // namespace infini::engine
