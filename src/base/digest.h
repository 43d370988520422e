#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace infini {

// Tells data apart that differs by accident. Unlike std::hash, it is the same on every host.
class Digest {
 public:
  Digest& Add(uint64_t word) {
    value_ = (value_ ^ word) * 0x9e3779b97f4a7c15;
    value_ ^= value_ >> 32;
    return *this;
  }

  Digest& Add(std::string_view bytes) {
    Add(bytes.size());
    uint64_t word = 0;
    for (; bytes.size() >= sizeof(word); bytes.remove_prefix(sizeof(word))) {
      std::memcpy(&word, bytes.data(), sizeof(word));
      Add(word);
    }
    for (const char byte : bytes) {
      Add(static_cast<uint8_t>(byte));
    }
    return *this;
  }

  uint64_t value() const { return value_; }

 private:
  uint64_t value_ = 1;
};

}  // namespace infini
