#include "infini/ops/tensor_info.h"

#include "ops/host/elements.h"

namespace infini::ops {

bool TensorInfo::CanHoldValues(DataType dtype, int64_t count) {
  return count <= kMaxValues &&
         (dtype == DataType::kInt64 || dtype == DataType::kInt32 || dtype == DataType::kBool);
}

TensorInfo TensorInfo::WithValues(const Tensor& tensor) {
  const Layout layout = Layout::Of(tensor);
  TensorInfo info = Of(tensor.dtype(), layout.shape);
  if (!CanHoldValues(tensor.dtype(), layout.count())) return info;
  Dims& values = info.values.emplace();
  for (int64_t index = 0; index < layout.count(); ++index) {
    values.emplace_back(LoadOne<int64_t>(tensor.dtype(), tensor.data(), layout.OffsetOf(index)));
  }
  return info;
}

}  // namespace infini::ops
