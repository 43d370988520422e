// What the tables of elementwise kernels are built from.
#pragma once

#include <type_traits>
#include <utility>

#include "kernels/cpu/simd/halves.h"

namespace infini::cpu::INFINI_ISA {

// Any byte but 0 is true. Results are 0 or 1.
enum class Bool : uint8_t {};

template <typename T>
constexpr ElementType TypeOf() {
  if (std::is_same_v<T, Bool>) return ElementType::kBool;
  if (std::is_same_v<T, F16>) return ElementType::kFloat16;
  if (std::is_same_v<T, BF16>) return ElementType::kBFloat16;
  if (std::is_same_v<T, float>) return ElementType::kFloat32;
  if (std::is_same_v<T, double>) return ElementType::kFloat64;
  return static_cast<ElementType>((std::is_signed_v<T> ? 0 : 4) + __builtin_ctz(sizeof(T)));
}

template <typename T>
INFINI_INLINE bool IsNumber(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return !__builtin_isnan(x);
  } else {
    return true;
  }
}

template <typename Input, typename Output = Input>
constexpr void Enter(MapTable& table, const char* op, MapKernel kernel) {
  table.entries[table.count++] = {op, TypeOf<Input>(), TypeOf<Output>(), kernel};
}

template <typename T>
INFINI_INLINE const T* InputRow(const MapBlock& block, size_t input, int64_t row) {
  return static_cast<const T*>(block.inputs[input]) + row * block.input_pitches[input];
}

template <typename T>
INFINI_INLINE T* OutputRow(const MapBlock& block, int64_t row) {
  return static_cast<T*>(block.output) + row * block.output_pitch;
}

template <auto kFunction, typename Output, typename... Input>
INFINI_INLINE void MapScalarRow(int64_t count, Output* output, const Input*... inputs) {
  INFINI_VECTORIZE
  for (int64_t i = 0; i < count; ++i) {
    output[i] = kFunction(inputs[i]...);
  }
}

template <auto kFunction, typename Output, typename... Input, size_t... kIndex>
INFINI_INLINE void MapScalarRows(const MapBlock& block, Output (*)(Input...),
                                 std::index_sequence<kIndex...>) {
  for (int64_t row = 0; row < block.rows; ++row) {
    MapScalarRow<kFunction>(block.columns, OutputRow<Output>(block, row),
                            InputRow<Input>(block, kIndex, row)...);
  }
}

template <typename Output, typename... Input>
std::index_sequence_for<Input...> IndicesOfInputs(Output (*)(Input...));

// The kernel for a function of single elements.
template <auto kFunction>
void MapScalars(const MapBlock& block) {
  MapScalarRows<kFunction>(block, kFunction, decltype(IndicesOfInputs(kFunction)){});
}

// The kernel for a function of float32 vectors, which takes one of each input and then the
// operator's first kParameters attributes.
template <auto kFunction, int kInputs = 1, int kParameters = 0, typename Input = float,
          typename Output = Input>
void MapVectors(const MapBlock& block) {
  const float first = kParameters > 0 ? block.parameters[0] : 0.0F;
  const float second = kParameters > 1 ? block.parameters[1] : 0.0F;
  const auto apply = [&](auto... vectors) INFINI_INLINE_LAMBDA {
    if constexpr (kParameters == 0) {
      return kFunction(vectors...);
    } else if constexpr (kParameters == 1) {
      return kFunction(vectors..., first);
    } else {
      return kFunction(vectors..., first, second);
    }
  };
  const bool is_far = block.is_far;
  const int64_t columns = block.columns;
  // Two vectors at a time, whose chains of dependent steps overlap.
  const auto map_row = [&](Output* output, const auto*... inputs) INFINI_INLINE_LAMBDA {
    int64_t i = 0;
    for (; i + 2 * kLanes <= columns; i += 2 * kLanes) {
      if (__builtin_expect(is_far, 0)) {
        for (int64_t line = i; line < i + 2 * kLanes; line += 64 / sizeof(Output)) {
          PrefetchAhead(true, (inputs + line)..., output + line);
        }
      }
      const Vector low = apply(Load(inputs + i)...);
      const Vector high = apply(Load(inputs + i + kLanes)...);
      Store(low, output + i);
      Store(high, output + i + kLanes);
    }
    for (; i < columns; i += kLanes) {
      const Part part{columns - i < kLanes ? columns - i : kLanes};
      Store(apply(Load(inputs + i, part)...), output + i, part);
    }
  };
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) INFINI_INLINE_LAMBDA {
    for (int64_t row = 0; row < block.rows; ++row) {
      map_row(OutputRow<Output>(block, row), InputRow<Input>(block, kIndex, row)...);
    }
  }(std::make_index_sequence<kInputs>{});
}

}  // namespace infini::cpu::INFINI_ISA
