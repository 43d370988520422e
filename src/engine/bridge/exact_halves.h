// Most checkpoints are trained in a half type and exported as float32.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "infini/ops.h"

namespace infini::engine {

// Smaller matrices stay in the cache, so their width does not matter.
inline constexpr int64_t kMinNarrowElements = int64_t{1} << 14;

// Fills `target` with a tensor's bytes from `offset` on.
using ReadPart = std::function<void(size_t offset, std::span<char> target)>;

// Float32 values, read a part at a time, as bfloat16 or float16. Empty unless that changes none.
std::optional<ops::Array> AsExactHalves(const ops::Layout& layout, const ReadPart& read);

// The same for a tensor that is dense in some order. Any other, or one that needs all its bits,
// comes back as it is.
ops::Array Narrowest(const ops::Array& tensor);

}  // namespace infini::engine
