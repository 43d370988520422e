#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "infini/ops/argument.h"
#include "ops/eager/step.h"

namespace infini::ops {

// All of a call's arguments but their data pointers, as a list of words.
class CallKey {
 public:
  explicit CallKey(ArgumentList arguments) : argument_count_(arguments.size()) {
    Recorder recorder{*this};
    Walk(arguments, recorder);
  }

  // If they match, `slots` gets their data pointers.
  bool Matches(ArgumentList arguments, Slots& slots) const {
    Matcher matcher{words_.data(), slots.resize_for_overwrite(tensor_count_)};
    return arguments.size() == argument_count_ && Walk(arguments, matcher);
  }

  // Its high bits are the well-mixed ones.
  static uint64_t Hash(uint64_t seed, ArgumentList arguments) {
    Hasher hasher{seed};
    Walk(arguments, hasher);
    return (hasher.hash ^ (hasher.hash >> 32)) * 0x9e3779b97f4a7c15;
  }

 private:
  // A visitor's Word gives false to end the walk.
  struct Recorder {
    bool Word(uint64_t word) {
      key.words_.push_back(word);
      return true;
    }
    void Data(const void* /*data*/) { ++key.tensor_count_; }

    CallKey& key;
  };

  // A list's length comes before it, so this meets a difference before it runs out of words.
  struct Matcher {
    bool Word(uint64_t word) { return word == *next_word++; }
    void Data(const void* data) { *next_slot++ = const_cast<void*>(data); }

    const uint64_t* next_word;
    void** next_slot;
  };

  struct Hasher {
    bool Word(uint64_t word) {
      hash = std::rotl(hash, 11) + word;
      return true;
    }
    void Data(const void* /*data*/) {}

    uint64_t hash;
  };

  template <typename Item, typename Visitor>
  static bool Walk(rt::ListView<Item> items, Visitor& visitor) {
    for (const Item& item : items) {
      if (!Visit(item, visitor)) return false;
    }
    return true;
  }

  template <typename Visitor>
  static bool Visit(const Argument& argument, Visitor& visitor) {
    using enum Argument::Kind;
    const std::string_view name = argument.name;
    const uint64_t header = static_cast<uint64_t>(argument.kind) |
                            uint64_t{argument.is_read_only} << 8 | name.size() << 16;
    if (!visitor.Word(header)) return false;
    if (!name.empty() && !Walk(rt::ListView(name.data(), name.size()), visitor)) return false;
    if (argument.kind == kTensor) [[likely]] {
      return Visit(argument.list<Tensor>()[0], visitor);
    }
    if (!visitor.Word(argument.count)) return false;
    switch (argument.kind) {
      case kInt: return Visit(argument.integer, visitor);
      case kFloat: return Visit(argument.real, visitor);
      case kString: return Walk(argument.list<char>(), visitor);
      case kInts: return Walk(argument.list<int64_t>(), visitor);
      case kFloats: return Walk(argument.list<double>(), visitor);
      case kTensors: return Walk(argument.list<Tensor>(), visitor);
      default: return true;
    }
  }

  template <typename Visitor>
  static bool Visit(const Tensor& tensor, Visitor& visitor) {
    const size_t rank = tensor.ndim();
    if (!visitor.Word(static_cast<uint8_t>(tensor.dtype()) | rank << 8) ||
        !visitor.Word(std::bit_cast<uint64_t>(tensor.device()))) {
      return false;
    }
    const size_t* shape = tensor.shape().data();
    const ptrdiff_t* strides = tensor.strides().data();
    for (size_t axis = 0; axis < rank; ++axis) {
      if (!visitor.Word(shape[axis]) || !visitor.Word(strides[axis])) return false;
    }
    visitor.Data(tensor.data());
    return true;
  }

  template <typename Visitor>
  static bool Visit(double real, Visitor& visitor) {
    return visitor.Word(std::bit_cast<uint64_t>(real));
  }

  template <std::integral Integer, typename Visitor>
  static bool Visit(Integer integer, Visitor& visitor) {
    return visitor.Word(static_cast<uint64_t>(integer));
  }

  size_t argument_count_;
  size_t tensor_count_ = 0;
  std::vector<uint64_t> words_;
};

}  // namespace infini::ops
