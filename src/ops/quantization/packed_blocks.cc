// The values of blocks that hold their own scales.
#include <array>

#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/host/parallel.h"
#include "ops/quantization/gguf_formats.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

void PackedBlocksType(Inference& inference) {
  FindGgufFormat(inference.attributes.GetString("format"));
  const DataType to = rt::DataTypeFromName(inference.attributes.GetString("to"));
  if (inference.dtype(0) != DataType::kUInt8 || !IsFloat(to)) {
    Fail("it turns uint8 into a floating-point type, not {} into {}", NameOf(inference.dtype(0)),
         NameOf(to));
  }
  inference.output().dtype = to;
}

void PackedBlocksShape(Inference& inference) {
  RequireRank(inference, 0, 1, "a list of bytes");
  const GgufFormat& format = FindGgufFormat(inference.attributes.GetString("format"));
  const Ints& sizes = inference.attributes.GetInts("shape");
  if (sizes.empty() || std::ranges::min(sizes) < 0 || sizes.back() % format.values != 0) {
    Fail("shape is {}, but a row of {} must be whole blocks of {}", ListText(sizes), format.name,
         format.values);
  }
  const Dims& shape = inference.output().shape.emplace(ToDims(sizes));
  const Dim needed = Product(shape, 0, shape.size()).FloorDivide(format.values) * format.bytes;
  if (inference.shape(0)[0].Differs(needed)) {
    Fail("{} of {} takes {} bytes, but input is {}", ListText(sizes), format.name,
         needed.ToString(), ToString(inference.shape(0)));
  }
}

PreparedKernel PreparePackedBlocks(const Problem& problem) {
  return {[format = FindGgufFormat(problem.attributes.GetString("format")),
           step = problem.input(0).strides()[0], output = problem.output(),
           threads = problem.threads](const Arguments& arguments) {
    const auto decode = [&](int64_t block, int64_t end, int /*worker*/) {
      std::array<uint8_t, GgufFormat::kMaxBytes> bytes;
      std::array<double, GgufFormat::kMaxValues> values;
      for (; block < end; ++block) {
        for (int index = 0; index < format.bytes; ++index) {
          bytes[index] = arguments.input<uint8_t>(0)[(block * format.bytes + index) * step];
        }
        for (int index = 0; index < format.values; ++index) {
          values[index] = format.value_at(bytes.data(), index);
        }
        Store(output.dtype, arguments.outputs[0], output.layout.OffsetOf(block * format.values),
              output.strides().back(), format.values, values.data());
      }
    };
    ParallelRanges(threads, output.layout.count() / format.values, format.values, decode);
  }};
}

}  // namespace

void DefinePackedBlocks(Definitions& definitions) {
  definitions.push_back({
      .name = "dequantize_packed",
      .summary = "The tensor of this shape that the bytes stand for, in a block format of GGUF.",
      .inputs = {{"input"}},
      .attributes = {{"format", ""}, {"shape", Ints{}}, {"to", "float32"}},
      .type_rule = PackedBlocksType,
      .shape_rule = PackedBlocksShape,
      .reference = PreparePackedBlocks,
      .is_internal = true,
  });
}

}  // namespace infini::ops
