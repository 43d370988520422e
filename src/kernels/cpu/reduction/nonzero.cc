// Counting and listing the elements that are not zero, from a mask of bytes.
#include <algorithm>
#include <cstring>

#include "infini/ops/bad_data.h"
#include "infini/ops/schemas/indexing.h"
#include "kernels/cpu/kernels.h"

namespace infini::cpu {
namespace {

constexpr int64_t kMaskWord = sizeof(uint64_t);

// Bytes of 0 and 1 in row-major order, in the workspace. A word of zeros follows them.
class Mask {
 public:
  explicit Mask(const Problem& problem)
      : count_(problem.input(0).layout.count()),
        convert_(PrepareConversion(problem.input(0),
                                   {rt::DataType::kBool, Layout::Dense(problem.input(0).shape())},
                                   problem.threads)) {}

  int64_t count() const { return count_; }
  size_t bytes() const { return count_ + kMaskWord; }

  const uint8_t* Make(const Arguments& arguments) const {
    convert_.run({arguments.inputs, &arguments.workspace, nullptr, nullptr});
    auto* bytes = static_cast<uint8_t*>(arguments.workspace);
    std::fill_n(bytes + count_, kMaskWord, 0);
    return bytes;
  }

  static uint64_t WordAt(const uint8_t* bytes) {
    uint64_t word = 0;
    std::memcpy(&word, bytes, sizeof(word));
    return word;
  }

  // The product sums all bytes into the highest.
  int64_t Count(const uint8_t* bytes) const {
    int64_t found = 0;
    for (int64_t done = 0; done < count_; done += kMaskWord) {
      found += static_cast<int64_t>(WordAt(bytes + done) * 0x0101010101010101 >> 56);
    }
    return found;
  }

 private:
  int64_t count_;
  PreparedKernel convert_;
};

PreparedKernel PrepareCountNonZero(const Problem& problem) {
  const Mask mask(problem);
  return {[mask](const Arguments& arguments) {
            *arguments.output<int64_t>() = mask.Count(mask.Make(arguments));
          },
          mask.bytes()};
}

// Writes the positions of the ones among `count` bytes, and gives their number. It may also write
// to the place after the last.
int64_t ListOnes(const uint8_t* bytes, int64_t count, int64_t first, int64_t* positions) {
  int64_t found = 0;
  for (int64_t done = 0; done < count; done += kMaskWord) {
    if (Mask::WordAt(bytes + done) == 0) continue;
    for (int64_t i = done, end = std::min(done + kMaskWord, count); i < end; ++i) {
      positions[found] = first + i;
      found += bytes[i];
    }
  }
  return found;
}

PreparedKernel PrepareNonZero(const Problem& problem) {
  static constexpr int64_t kPiece = 512;
  const Mask mask(problem);
  const auto run = [mask, shape = problem.input(0).shape(),
                    expected = problem.output().shape()[1]](const Arguments& arguments) {
    const uint8_t* bytes = mask.Make(arguments);
    if (const int64_t found = mask.Count(bytes); found != expected)
      ops::RefuseNonzeroCount(found, expected);
    const auto last = std::ssize(shape) - 1;
    std::array<int64_t, ops::kMaxRank> row{};
    std::array<int64_t, kPiece + 1> columns;
    int64_t* output = arguments.output<int64_t>();
    for (int64_t start = 0; start < mask.count(); start += shape[last]) {
      for (int64_t first = 0; first < shape[last]; first += kPiece) {
        const int64_t found = ListOnes(bytes + start + first, std::min(kPiece, shape[last] - first),
                                       first, columns.data());
        for (int64_t axis = 0; axis < last; ++axis) {
          std::fill_n(output + axis * expected, found, row[axis]);
        }
        std::copy_n(columns.begin(), found, output + last * expected);
        output += found;
      }
      for (int64_t axis = last - 1; axis >= 0 && ++row[axis] == shape[axis]; --axis) {
        row[axis] = 0;
      }
    }
  };
  return {run, mask.bytes()};
}

Support SupportsNonZero(const Signature& signature) {
  if (signature.inputs[0].value().dtype > rt::DataType::kBool)
    return Support::Decline("does not compute in a storage type");
  return {.outputs = {Access::kDense}};
}

}  // namespace

void AddNonZero(KernelList& list) {
  list.AddForAnyType("count_nonzero", "vector", SupportsNonZero, PrepareCountNonZero);
  list.AddForAnyType(schema::Nonzero::kName, "vector", SupportsNonZero, PrepareNonZero);
}

}  // namespace infini::cpu
