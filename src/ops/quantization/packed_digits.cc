// Small codes as a stream of bits. Each group of codes is one number, with them as its digits.
// Digits and bits come from the least significant up, and each row starts a new word.
#include <bit>

#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/host/strided_loop.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

struct DigitFormat {
  DigitFormat(const Attributes& attributes, DataType word_type)
      : radix(attributes.GetInt("radix")),
        group_size(attributes.GetInt("group_size")),
        word_bits(BitsOf(word_type)) {
    bool is_valid = radix >= 2 && radix <= 256 && group_size >= 1;
    for (int64_t digit = 0; is_valid && digit < group_size; ++digit) {
      is_valid = !__builtin_mul_overflow(numbers, radix, &numbers);
    }
    if (!is_valid) {
      Fail(
          Error::Kind::kArgument,
          "radix is {} and group_size is {}; radix must be from 2 to 256, and its power below 2^63",
          radix, group_size);
    }
    group_bits = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(numbers - 1)));
  }

  Dim WordsFor(const Dim& count) const {
    const Dim groups = (count + (group_size - 1)).FloorDivide(group_size);
    return (groups * group_bits + (word_bits - 1)).FloorDivide(word_bits);
  }

  int64_t radix;
  int64_t group_size;
  int64_t word_bits;
  int64_t numbers = 1;  // How many a group can stand for.
  int64_t group_bits;
};

// One row of codes or of words.
template <typename T>
struct DigitRow {
  T* data;
  int64_t step;
  int64_t length;

  T& operator[](int64_t index) const { return data[index * step]; }
};

// Calls visit(word, shift, done, bits) for each word that holds a part of a group: `bits` of the
// group's, from `done` on, lie at `shift`.
void ForEachWordOf(const DigitFormat& format, int64_t group, const auto& visit) {
  for (int64_t done = 0; done < format.group_bits;) {
    const int64_t position = group * format.group_bits + done;
    const int64_t shift = position % format.word_bits;
    const int64_t bits = std::min(format.word_bits - shift, format.group_bits - done);
    visit(position / format.word_bits, shift, done, bits);
    done += bits;
  }
}

template <typename Word>
void PackDigitRow(const DigitFormat& format, DigitRow<const uint8_t> codes, DigitRow<Word> words) {
  for (int64_t first = 0, group = 0; first < codes.length; first += format.group_size, ++group) {
    uint64_t number = 0;
    for (int64_t index = std::min(first + format.group_size, codes.length); index-- > first;) {
      if (codes[index] >= format.radix) RefuseOutOfRange("input", codes[index], format.radix - 1);
      number = number * format.radix + codes[index];
    }
    ForEachWordOf(format, group, [&](int64_t word, int64_t shift, int64_t done, int64_t /*bits*/) {
      words[word] = static_cast<Word>((shift > 0 ? words[word] : 0) | number >> done << shift);
    });
  }
}

template <typename Word>
void UnpackDigitRow(const DigitFormat& format, DigitRow<const Word> words,
                    DigitRow<uint8_t> codes) {
  for (int64_t first = 0, group = 0; first < codes.length; first += format.group_size, ++group) {
    int64_t number = 0;
    ForEachWordOf(format, group, [&](int64_t word, int64_t shift, int64_t done, int64_t bits) {
      number |= (int64_t{words[word]} >> shift & ((int64_t{1} << bits) - 1)) << done;
    });
    if (number >= format.numbers) RefuseOutOfRange("a group", number, format.numbers - 1);
    for (int64_t index = first; index < std::min(first + format.group_size, codes.length);
         ++index) {
      codes[index] = static_cast<uint8_t>(number % format.radix);
      number /= format.radix;
    }
  }
}

template <typename From, typename To>
PreparedKernel PrepareDigitRows(const Problem& problem, DataType word_type,
                                void (*convert)(const DigitFormat&, DigitRow<const From>,
                                                DigitRow<To>)) {
  const Layout& input = problem.input(0).layout;
  const Layout& output = problem.output().layout;
  const size_t axis = ResolveAxis(problem.attributes.GetInt("axis"), input.rank());
  return {[=, format = DigitFormat(problem.attributes, word_type),
           rows = StridedLoop({output.WithoutAxis(axis), input.WithoutAxis(axis)}),
           threads = problem.threads](const Arguments& arguments) {
    rows.ParallelElements(threads, input.shape[axis] + output.shape[axis], [&](const auto& row) {
      convert(format, {arguments.input<From>(0) + row[1], input.strides[axis], input.shape[axis]},
              {arguments.output<To>() + row[0], output.strides[axis], output.shape[axis]});
    });
  }};
}

DataType CheckedWordType(DataType dtype) {
  if (dtype == DataType::kUInt8 || dtype == DataType::kUInt32) return dtype;
  Fail("the words must be uint8 or uint32, but are {}", NameOf(dtype));
}

Dim& PackedAxisOf(Inference& inference) {
  Dims& shape = inference.output().shape.emplace(inference.shape(0));
  return shape[ResolveAxis(inference.attributes.GetInt("axis"), shape.size())];
}

Definition PackDigits() {
  return {
      .name = "pack_digits",
      .summary = "Words of type `to` that hold the codes along an axis.",
      .inputs = {{"input"}},
      .attributes = {{"axis", -1}, {"radix", 256}, {"group_size", 1}, {"to", "uint8"}},
      .type_rule =
          [](Inference& inference) {
            if (inference.dtype(0) != DataType::kUInt8) {
              Fail("the codes must be uint8, but are {}", NameOf(inference.dtype(0)));
            }
            inference.output().dtype =
                CheckedWordType(rt::DataTypeFromName(inference.attributes.GetString("to")));
          },
      .shape_rule =
          [](Inference& inference) {
            Dim& size = PackedAxisOf(inference);
            size = DigitFormat(inference.attributes, inference.output().dtype).WordsFor(size);
          },
      .reference =
          [](const Problem& problem) {
            const DataType words = problem.output().dtype;
            return words == DataType::kUInt8
                       ? PrepareDigitRows(problem, words, PackDigitRow<uint8_t>)
                       : PrepareDigitRows(problem, words, PackDigitRow<uint32_t>);
          },
      .is_internal = true,
  };
}

void UnpackedShape(Inference& inference) {
  Dim& size = PackedAxisOf(inference);
  const Dim count = SizeOperand(inference, 1);
  const Dim needed = DigitFormat(inference.attributes, inference.dtype(0)).WordsFor(count);
  if (size.Differs(needed)) {
    Fail("{} codes take {} words, but the axis has {}", count.ToString(), needed.ToString(),
         size.ToString());
  }
  size = count;
}

Definition UnpackDigits() {
  return {
      .name = "unpack_digits",
      .summary = "The `count` codes that pack_digits has put into the words along an axis.",
      .inputs = {{"input"}, ShapeOperand("count")},
      .attributes = {{"axis", -1}, {"radix", 256}, {"group_size", 1}},
      .type_rule =
          [](Inference& inference) {
            CheckedWordType(inference.dtype(0));
            inference.output().dtype = DataType::kUInt8;
          },
      .shape_rule = UnpackedShape,
      .reference =
          [](const Problem& problem) {
            const DataType words = problem.input(0).dtype;
            return words == DataType::kUInt8
                       ? PrepareDigitRows(problem, words, UnpackDigitRow<uint8_t>)
                       : PrepareDigitRows(problem, words, UnpackDigitRow<uint32_t>);
          },
      .is_internal = true,
  };
}

}  // namespace

void DefinePackedDigits(Definitions& definitions) {
  definitions.push_back(PackDigits());
  definitions.push_back(UnpackDigits());
}

}  // namespace infini::ops
