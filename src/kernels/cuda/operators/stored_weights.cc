#include "kernels/cuda/operators/stored_weights.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "infini/ops/evaluate.h"

namespace infini::cuda {
namespace {

struct NamedFormat {
  std::string_view encoding;
  WeightFormat format;
  int header_bytes = 0;  // Of a block of GGUF's.
};

constexpr auto kFormats = std::to_array<NamedFormat>({
    {"float32", WeightFormat::kFloats},
    {"float16", WeightFormat::kFloats},
    {"bfloat16", WeightFormat::kFloats},
    {"uint2", WeightFormat::kUint2},
    {"uint4", WeightFormat::kUint4},
    {"uint8", WeightFormat::kUint8},
    {"gguf:q4_0", WeightFormat::kQ4Plain, 2},
    {"gguf:q4_1", WeightFormat::kQ4Offset, 4},
    {"gguf:q5_0", WeightFormat::kQ5Plain, 6},
    {"gguf:q5_1", WeightFormat::kQ5Offset, 8},
    {"gguf:q8_0", WeightFormat::kQ8Plain, 2},
    {"gguf:q4_k", WeightFormat::kQ4K, 16},
    {"gguf:q5_k", WeightFormat::kQ5K, 16},
    {"gguf:q6_k", WeightFormat::kQ6K, 18},
});

const NamedFormat& FormatOf(const ops::Encoding& encoding) {
  return *std::ranges::find(kFormats, encoding.name, &NamedFormat::encoding);
}

// In bytes, as a file has it.
struct BlockFields {
  explicit BlockFields(const ops::Encoding& encoding)
      : size(encoding.group_elements),
        header_size(FormatOf(encoding).header_bytes),
        codes_size(size - header_size),
        header(FormatOf(encoding).format == WeightFormat::kQ6K ? codes_size : 0),
        codes(header == 0 ? header_size : 0) {}

  int64_t size;
  int64_t header_size;
  int64_t codes_size;
  int64_t header;
  int64_t codes;
};

// The codes of all blocks, and then their headers.
rt::Buffer PackApart(const BlockFields& fields, const ops::Tensor& weight) {
  const rt::Buffer mixed = ops::Array::CopyOf(weight).storage;
  const int64_t blocks = Layout::Of(weight).count() / fields.size;
  rt::Buffer apart(blocks * fields.size);
  std::byte* headers = apart.data() + blocks * fields.codes_size;
  for (int64_t index = 0; index < blocks; ++index) {
    const std::byte* block = mixed.data() + index * fields.size;
    std::memcpy(apart.data() + index * fields.codes_size, block + fields.codes, fields.codes_size);
    std::memcpy(headers + index * fields.header_size, block + fields.header, fields.header_size);
  }
  return apart;
}

}  // namespace

std::vector<std::string> StoredEncodings() {
  std::vector<std::string> names(kFormats.size());
  std::ranges::transform(kFormats, names.begin(), &NamedFormat::encoding);
  return names;
}

std::vector<ops::Packing> PackingsOf(const Signature& signature, ops::WeightInputs inputs) {
  const ops::Encoding& encoding = *ops::EncodingOf(signature.attributes);
  const BlockFields fields(encoding);
  if (fields.header_size == 0) return {};
  return {{inputs.values, StrCat("cuda.", encoding.name), std::bind_front(PackApart, fields)}};
}

WeightOperand::WeightOperand(const Problem& problem, ops::WeightInputs inputs) : inputs_(inputs) {
  const ops::EncodedWeight weight(problem, inputs);
  const Operand& values = problem.input(inputs.values);
  const auto source = [&](size_t input) {
    return Source{nullptr,
                  problem.has_input(input) ? problem.input(input).dtype : DataType::kFloat32};
  };
  form_ = {.format = FormatOf(*weight.encoding).format,
           .values = source(inputs.values),
           .scales = source(inputs.scales),
           .zeros = source(inputs.zeros),
           .rows = weight.rows,
           .depth = weight.k,
           .pitch = values.shape()[1],
           .blocks = weight.has_blocks() ? problem.input(inputs.scales).shape()[1] : 0,
           .header_pitch = 0,
           .block_size = Divisor(weight.block_size)};
  const BlockFields fields(*weight.encoding);
  if (fields.header_size == 0) return;
  form_.blocks = values.shape()[1] / fields.size;
  form_.pitch = values.packed ? fields.codes_size : fields.size;
  form_.header_pitch = values.packed ? fields.header_size : fields.size;
  codes_offset_ = values.packed ? 0 : fields.codes;
  header_offset_ = values.packed ? weight.rows * form_.blocks * fields.codes_size : fields.header;
}

StoredWeight WeightOperand::In(const Arguments& arguments) const {
  StoredWeight weight = form_;
  const auto* values = arguments.input<std::byte>(inputs_.values);
  weight.values.data = values + codes_offset_;
  weight.scales.data = header_offset_ ? values + *header_offset_ : arguments.inputs[inputs_.scales];
  weight.zeros.data = arguments.inputs[inputs_.zeros];
  return weight;
}

}  // namespace infini::cuda
