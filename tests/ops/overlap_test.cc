// The overlap checks, against a list of every byte that each tensor touches.
#include <set>

#include "support/arrays.h"

namespace infini::test {
namespace {

struct Placed {
  ops::Tensor tensor;
  std::vector<int64_t> element_starts;  // In bytes.
  std::set<int64_t> bytes;
};

Placed Place(const Sizes& shape, DataType dtype, std::byte* middle) {
  ops::Layout layout{shape, {}};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    layout.strides.push_back(RandomInt(-12, 12));
  }
  const auto size = static_cast<int64_t>(SizeOf(dtype));
  const int64_t first = RandomInt(-20, 20) * size;
  Placed placed{{middle + first, shape, dtype, {}, layout.strides}, {}, {}};
  for (int64_t index = 0; index < layout.count(); ++index) {
    const int64_t start = placed.element_starts.emplace_back(first + layout.OffsetOf(index) * size);
    for (int64_t byte = 0; byte < size; ++byte) {
      placed.bytes.insert(start + byte);
    }
  }
  return placed;
}

TEST(Overlap, IsFoundExactly) {
  std::vector<int32_t> memory(1024);
  auto* middle = reinterpret_cast<std::byte*>(&memory[512]);
  std::array<int, 3> outcomes = {};
  for (int turn = 0; turn < 3000; ++turn) {
    const Sizes shape = {RandomInt(1, 3), RandomInt(1, 3), RandomInt(1, 3)};
    const Placed input = Place(shape, turn % 2 == 0 ? DataType::kInt32 : DataType::kInt16, middle);
    const Placed output = Place(shape, DataType::kInt32, middle);
    std::string message;
    try {
      ops::Cast::Call(input.tensor, output.tensor);
    } catch (const Error& error) {
      message = error.what();
    }

    const bool is_in_place = turn % 2 == 0 && input.element_starts == output.element_starts;
    const bool shares =
        std::ranges::any_of(input.bytes, [&](int64_t byte) { return output.bytes.contains(byte); });
    const int outcome =
        output.bytes.size() < 4 * output.tensor.numel() ? 2 : shares && !is_in_place;
    const std::array<const char*, 3> starts = {"", "cast: out overlaps", "cast: out has shape"};
    ASSERT_TRUE(outcome == 0 ? message.empty() : message.starts_with(starts[outcome]))
        << input.tensor.ToString() << " to " << output.tensor.ToString() << ": " << message;
    ++outcomes[outcome];
  }
  EXPECT_GT(std::ranges::min(outcomes), 300);
}

}  // namespace
}  // namespace infini::test
