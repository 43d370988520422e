#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "infini/ops/argument.h"

namespace infini::ops {

// All of a call's arguments but their data pointers, as a list of words.
class CallKey {
 public:
  explicit CallKey(ArgumentList arguments) {
    ForEachWord(arguments, [&](uint64_t word) { words_.push_back(word); });
  }

  bool Matches(ArgumentList arguments) const {
    const uint64_t* next = words_.data();
    const uint64_t* const end = next + words_.size();
    uint64_t difference = 0;
    ForEachWord(arguments, [&](uint64_t word) { difference |= next != end ? word ^ *next++ : 1; });
    return difference == 0 && next == end;
  }

  // Its high bits are the well-mixed ones.
  static uint64_t Hash(uint64_t seed, ArgumentList arguments) {
    uint64_t hash = seed;
    ForEachWord(arguments, [&](uint64_t word) { hash = std::rotl(hash, 11) + word; });
    return (hash ^ (hash >> 32)) * 0x9e3779b97f4a7c15;
  }

 private:
  // Each list is preceded by its length, so different arguments never give the same words.
  template <typename Visit>
  static void ForEachWord(ArgumentList arguments, const Visit& visit) {
    const auto visit_all = [&](const auto& items) {
      for (const auto item : items) {
        visit(static_cast<uint64_t>(item));
      }
    };
    for (const Argument& argument : arguments) {
      visit(static_cast<uint64_t>(argument.kind) | uint64_t{argument.is_read_only} << 7 |
            argument.count << 8);
      visit(argument.name.size());
      visit_all(argument.name);
      switch (argument.kind) {
        case Argument::Kind::kNone: break;
        case Argument::Kind::kInt: visit(argument.integer); break;
        case Argument::Kind::kFloat: visit(std::bit_cast<uint64_t>(argument.real)); break;
        case Argument::Kind::kString: visit_all(argument.list<unsigned char>()); break;
        case Argument::Kind::kInts: visit_all(argument.list<int64_t>()); break;
        case Argument::Kind::kFloats:
          for (const double item : argument.list<double>()) {
            visit(std::bit_cast<uint64_t>(item));
          }
          break;
        case Argument::Kind::kTensor:
        case Argument::Kind::kTensors:
          for (const Tensor& tensor : argument.list<Tensor>()) {
            visit(static_cast<uint8_t>(tensor.dtype()) | tensor.ndim() << 8);
            visit(std::bit_cast<uint64_t>(tensor.device()));
            visit_all(tensor.shape());
            visit_all(tensor.strides());
          }
          break;
      }
    }
  }

  std::vector<uint64_t> words_;
};

}  // namespace infini::ops
