// Most checkpoints are trained in a half type and exported as float32.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "infini/ops.h"

namespace infini::engine {

// Smaller matrices stay in the cache, so their width does not matter.
inline constexpr int64_t kMinNarrowElements = int64_t{1} << 14;

// The float32 values in `bytes`, which need no alignment, as bfloat16 or float16. Empty unless that
// changes none of them. `on_read` gets each part when it is done with.
std::optional<ops::Array> AsExactHalves(std::string_view bytes, const ops::Layout& layout,
                                        const std::function<void(std::string_view)>& on_read = {});

// The same for a tensor that is dense in some order. Any other, or one that needs all its bits,
// comes back as it is.
ops::Array Narrowest(const ops::Array& tensor);

}  // namespace infini::engine
