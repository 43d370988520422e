#include "infini/rt/tensor_view.h"

#include "base/format.h"

namespace infini::rt {

std::string TensorView::ToString() const {
  return Format("{}{} with strides {} on {}", NameOf(dtype_), ListText(shape_), ListText(strides_),
                device_.ToString());
}

}  // namespace infini::rt
