#pragma once

#include <string>
#include <type_traits>
#include <variant>

#include "infini/ops/definition.h"

namespace infini::engine {

// Bytes that are equal only if the same was added, bit for bit.
class ByteKey {
 public:
  ByteKey() = default;
  ByteKey(const ops::Definition* op, const ops::Attributes& attributes) {
    Add(reinterpret_cast<uintptr_t>(op));
    for (const ops::Attribute& attribute : attributes) {
      std::visit([&](const auto& value) { Add(value); }, attribute.value);
    }
  }

  // A number, or a range of them.
  template <typename T>
  void Add(const T& value) {
    if constexpr (std::is_scalar_v<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof(value));
    } else {
      Add(value.size());
      for (const auto& element : value) {
        Add(element);
      }
    }
  }

  void Add(const ops::SharedProgram& program) {
    Add(program->input_count);
    Add(program->channel_lists);
    Add(program->instructions.size());
    for (const ops::ElementwiseProgram::Instruction& instruction : program->instructions) {
      Add(ByteKey(instruction.op, instruction.attributes).Take());
      Add(instruction.operands);
      Add(instruction.dtype);
      Add(instruction.number);
    }
  }

  std::string Take() && { return std::move(bytes_); }

 private:
  std::string bytes_;
};

}  // namespace infini::engine
