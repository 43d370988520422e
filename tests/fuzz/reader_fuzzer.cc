// A libFuzzer target: any bytes must load and run, or give an Error.
#include <cstdlib>
#include <cstring>
#include <deque>
#include <new>

#include "infini/engine.h"

namespace {

constexpr size_t kMaxAllocation = size_t{16} << 20;
constexpr int kMaxSteps = 500;
constexpr size_t kDynamicSize = 2;

struct TooLong {};

thread_local bool is_in_engine = false;  // libFuzzer itself needs larger blocks.

class SmallInputs {
 public:
  explicit SmallInputs(const infini::Model& model) {
    for (const infini::TensorSpec& spec : model.inputs()) {
      if (spec.is_sequence) {
        sequences.emplace(spec.name, std::vector{Make(spec), Make(spec)});
      } else {
        tensors.emplace(spec.name, Make(spec));
      }
    }
  }

  infini::Model::Inputs tensors;
  infini::Model::Sequences sequences;

 private:
  // Small numbers, so that they pass as indices and sizes.
  infini::rt::TensorView Make(const infini::TensorSpec& spec) {
    infini::rt::TensorView::Shape shape;
    size_t bytes = SizeOf(spec.dtype);
    for (const auto& axis : spec.shape.value_or(std::vector<infini::TensorSpec::Axis>(2))) {
      shape.push_back(axis.size.value_or(kDynamicSize));
      if (shape.back() > kMaxAllocation / 64 / bytes) throw TooLong();
      bytes *= std::max<size_t>(shape.back(), 1);
    }
    std::vector<uint8_t>& data = storage_.emplace_back(bytes);
    for (size_t offset = 0; offset < bytes; offset += SizeOf(spec.dtype)) {
      const auto number = static_cast<uint8_t>((offset / SizeOf(spec.dtype) + 1) % 3);
      std::memset(&data[offset], IsFloat(spec.dtype) ? 0x3f * number : number,
                  IsFloat(spec.dtype) ? SizeOf(spec.dtype) : 1);
    }
    return {data.data(), shape, spec.dtype};
  }

  std::deque<std::vector<uint8_t>> storage_;
};

}  // namespace

// The sanitizer's own operator new would abort where the engine expects an exception.
void* operator new(size_t bytes) {
  void* memory = bytes <= kMaxAllocation || !is_in_engine ? std::malloc(bytes) : nullptr;
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=64:alloc_dealloc_mismatch=0";
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  int steps = 0;
  const auto end_long_loops = [&] {
    if (++steps > kMaxSteps) throw TooLong();
  };
  is_in_engine = true;
  try {
    const auto model =
        infini::Model::FromBytes({reinterpret_cast<const char*>(data), size}, {.threads = 1});
    const SmallInputs inputs(model);
    model.Run(inputs.tensors, inputs.sequences, {end_long_loops});
  } catch (const infini::Error&) {  // NOLINT(bugprone-empty-catch)
  } catch (const TooLong&) {        // NOLINT(bugprone-empty-catch)
  }
  is_in_engine = false;
  return 0;
}
