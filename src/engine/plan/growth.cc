#include "engine/plan/growth.h"

#include <algorithm>

namespace infini::engine {
namespace {

constexpr int64_t kRepeatsOfASeries = 3;
constexpr int64_t kMostAhead = 15;

template <typename LayoutType, typename OptionalCapacity, typename Visit>
void ForEachNumber(LayoutType& layout, OptionalCapacity& capacity, const Visit& visit) {
  std::ranges::for_each(layout.shape, visit);
  std::ranges::for_each(layout.strides, visit);
  if (capacity) visit(capacity->spare);
}

std::vector<int64_t> NumbersOf(const std::vector<ImportedValue>& imports) {
  std::vector<int64_t> numbers;
  for (const ImportedValue& import : imports) {
    ForEachNumber(import.binding->operand.layout, import.capacity,
                  [&](int64_t number) { numbers.push_back(number); });
  }
  return numbers;
}

}  // namespace

void Growth::Note(std::vector<int64_t> numbers) {
  std::vector<int64_t> step(numbers.size());
  bool is_step = numbers.size() == numbers_.size() && numbers != numbers_;
  for (size_t index = 0; is_step && index < step.size(); ++index) {
    is_step = !__builtin_sub_overflow(numbers[index], numbers_[index], &step[index]);
  }
  repeats_ = is_step && step == step_ ? repeats_ + 1 : 0;
  step_ = std::move(step);
  numbers_ = std::move(numbers);
}

bool Growth::Advance() {
  std::vector<int64_t> next = numbers_;
  for (size_t index = 0; index < next.size(); ++index) {
    if (step_[index] == 0) continue;
    if (__builtin_add_overflow(numbers_[index], step_[index], &next[index]) || next[index] < 0)
      return false;
  }
  numbers_ = std::move(next);
  ++repeats_;
  return true;
}

void Growth::Extrapolate(const std::vector<ImportedValue>& imports, const Visitor& visit) {
  // Nothing tells what the elements will be.
  const auto is_read = [](const ImportedValue& import) { return import.elements.has_value(); };
  if (std::ranges::any_of(imports, is_read)) return;
  Note(NumbersOf(imports));
  if (repeats_ < kRepeatsOfASeries) return;

  std::vector<ImportedValue> later = imports;
  std::vector<Binding> bindings;
  bindings.reserve(later.size());
  for (ImportedValue& import : later) {
    import.binding =
        &bindings.emplace_back(Binding{import.binding->operand, import.binding->device});
  }
  for (int64_t left = std::min(repeats_, kMostAhead); left > 0 && Advance(); --left) {
    auto source = numbers_.begin();
    for (size_t index = 0; index < later.size(); ++index) {
      ForEachNumber(bindings[index].operand.layout, later[index].capacity,
                    [&](int64_t& number) { number = *source++; });
    }
    visit(later);
  }
}

}  // namespace infini::engine
