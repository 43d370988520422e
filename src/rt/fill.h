#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

namespace infini::rt {

// A fill for a device that has none. upload(destination, source, bytes) must block.
template <typename Upload>
void FillByCopies(void* destination, int value, size_t bytes, const Upload& upload) {
  std::array<std::byte, 4096> staging;
  staging.fill(static_cast<std::byte>(value));
  for (size_t done = 0; done < bytes; done += staging.size()) {
    upload(static_cast<std::byte*>(destination) + done, staging.data(),
           std::min(staging.size(), bytes - done));
  }
}

}  // namespace infini::rt
