// matmul, grouped_matmul and get_rows on GGUF's blocks, and matmul in integers on quantised panels.
// The first three read the same strips, so a tied embedding is stored once.
#include <algorithm>

#include "base/format.h"
#include "kernels/cpu/gemm/block_gemm.h"
#include "kernels/cpu/gemm/block_strips.h"
#include "kernels/cpu/gemm/weight_panels.h"
#include "ops/host/elements.h"
#include "ops/matmul/grouped_matmul.h"
#include "ops/rules.h"

namespace infini::cpu {
namespace {

struct BlockEncoding {
  const char* name;
  BlockFormat format;
};

constexpr auto kGgufEncodings = std::to_array<BlockEncoding>({{"gguf:q4_0", kQ4Plain},
                                                              {"gguf:q5_0", kQ5Plain},
                                                              {"gguf:q8_0", kQ8Plain},
                                                              {"gguf:q4_1", kQ4Offset},
                                                              {"gguf:q5_1", kQ5Offset},
                                                              {"gguf:q4_k", kQ4K},
                                                              {"gguf:q5_k", kQ5K},
                                                              {"gguf:q6_k", kQ6K}});

int64_t GroupsOf(const ops::Attributes& attributes) {
  return attributes.Find("groups") != nullptr ? attributes.GetInt("groups") : 1;
}

Support SupportOfStrips(BlockFormat format, const Signature& signature, size_t input) {
  if (signature.attributes.GetInt("k") == 0) return Support::Decline("needs a weight with values");
  const int64_t groups = GroupsOf(signature.attributes);
  const auto pack = [=,
                     encoding = ops::EncodingOf(signature.attributes)](const ops::Tensor& tensor) {
    const Layout layout = Layout::Of(tensor);
    const BlockStrips strips(format, *encoding, layout.shape, groups);
    rt::Buffer packed(strips.bytes());
    strips.Pack(static_cast<const uint8_t*>(tensor.data()), layout.strides,
                reinterpret_cast<uint8_t*>(packed.data()));
    return packed;
  };
  const std::string name =
      Format("{} groups of {} strips", groups, signature.attributes.GetString("encoding"));
  return {.outputs = {Access::kDense}, .packings = {{input, PanelFormat(name), pack}}};
}

// A weight that comes at run time is packed at the start of the workspace.
class PackedStrips {
 public:
  PackedStrips(BlockFormat format, const Problem& problem, size_t input)
      : input_(input),
        operand_(problem.input(input)),
        strips_(format, *ops::EncodingOf(problem.attributes), operand_.shape(),
                GroupsOf(problem.attributes)) {}

  size_t workspace_bytes() const { return operand_.packed ? 0 : strips_.bytes(); }
  int64_t group_bytes() const { return strips_.group_bytes(); }

  BlockGemm::Weight Get(const Arguments& arguments) const {
    if (operand_.packed) return {arguments.input<uint8_t>(input_), strips_.strip_bytes()};
    auto* packed = static_cast<uint8_t*>(arguments.workspace);
    strips_.Pack(arguments.input<uint8_t>(input_), operand_.strides(), packed);
    return {packed, strips_.strip_bytes()};
  }

 private:
  size_t input_;
  ops::Operand operand_;
  BlockStrips strips_;
};

// `weight_of` may use the first `reserved` bytes of the workspace.
PreparedKernel PrepareBlockMatMul(
    BlockFormat format, bool rounds, const Problem& problem, size_t reserved,
    const std::function<BlockGemm::Weight(const Arguments&)>& weight_of) {
  using schema::MatMul;
  const GemmShape shape = GemmShapeOf(ops::MatMulLayouts(problem));
  const BlockGemm gemm(format, rounds, shape.segments[0].depth, shape.columns,
                       Activation(problem.attributes), problem.threads);
  ops::Scratch space;
  space.Reserve(reserved);
  const size_t staged = space.Reserve(gemm.WorkspaceBytes(shape.rows.count()));
  const auto run = [=](const Arguments& arguments) {
    const BlockGemm::Weight weight = weight_of(arguments);
    const auto* residual = arguments.input<float>(MatMul::kResidual);
    for (int64_t item = 0; item < shape.batch.output.count(); ++item) {
      const float* a = arguments.input<float>(MatMul::kA) + shape.batch.a.OffsetOf(item);
      gemm.Run({[a, &shape](int64_t row) { return a + shape.rows.OffsetOf(row); },
                shape.rows.count(), weight, arguments.input<float>(MatMul::kBias),
                residual != nullptr ? residual + shape.batch.residual.OffsetOf(item) : nullptr,
                shape.residual_pitch, arguments.output<float>() + shape.batch.output.OffsetOf(item),
                static_cast<std::byte*>(arguments.workspace) + staged});
    }
  };
  return {run, space.bytes()};
}

PreparedKernel PrepareStripMatMul(BlockFormat format, bool rounds, const Problem& problem) {
  const PackedStrips packed(format, problem, schema::MatMul::kB);
  return PrepareBlockMatMul(format, rounds, problem, packed.workspace_bytes(),
                            std::bind_front(&PackedStrips::Get, packed));
}

PreparedKernel PrepareStripGroups(BlockFormat format, bool rounds, const Problem& problem) {
  using Grouped = ops::GroupedProduct;
  const Grouped form(problem);
  const PackedStrips packed(format, problem, Grouped::kWeights);
  const BlockGemm gemm(format, rounds, form.depth, form.columns, Activation(), problem.threads);
  ops::Scratch space;
  space.Reserve(packed.workspace_bytes());
  const size_t lists = space.Reserve((form.rows + form.groups + 1) * sizeof(int64_t));
  const size_t products = space.Reserve(FloatBytes(form.rows * form.columns));
  const size_t staged = space.Reserve(gemm.WorkspaceBytes(form.rows));
  const auto run = [=](const Arguments& arguments) {
    auto* memory = static_cast<std::byte*>(arguments.workspace);
    auto* sorted = reinterpret_cast<int64_t*>(memory + lists);
    int64_t* ends = sorted + form.rows;
    auto* results = reinterpret_cast<float*>(memory + products);
    form.SortRows(arguments, sorted, ends);
    BlockGemm::Weight weight = packed.Get(arguments);
    const auto* bias = arguments.input<float>(Grouped::kBias);
    for (int64_t group = 0, first = 0; group < form.groups; first = ends[group++]) {
      const auto token = [&](int64_t row) {
        return arguments.input<float>(Grouped::kInput) +
               sorted[first + row] / form.choices * form.depth;
      };
      const int64_t rows = ends[group] - first;
      if (rows > 0) {
        gemm.Run({std::cref(token), rows, weight,
                  bias != nullptr ? bias + group * form.columns : nullptr, nullptr, 0, results,
                  memory + staged});
      }
      for (int64_t row = 0; row < rows; ++row) {
        std::copy_n(results + row * form.columns, form.columns,
                    arguments.output<float>() + sorted[first + row] * form.columns);
      }
      weight.strips += packed.group_bytes();
    }
  };
  return {run, space.bytes()};
}

PreparedKernel PrepareStripRows(BlockFormat format, const Problem& problem) {
  using schema::GetRows;
  const PackedStrips packed(format, problem, GetRows::kWeight);
  const auto run = [=, form = ops::EncodedWeight(problem, GetRows::kWeightInputs),
                    indices = problem.input(GetRows::kIndices),
                    threads = problem.threads](const Arguments& arguments) {
    const BlockGemm::Weight weight = packed.Get(arguments);
    const int64_t lanes = Simd().gemm->lanes;
    ops::ParallelRanges(
        threads, indices.layout.count(), form.k * lanes, [&](int64_t index, int64_t end, int) {
          for (; index < end; ++index) {
            const int64_t row = ops::ResolveIndex(
                ops::LoadOne<int64_t>(indices.dtype, arguments.inputs[GetRows::kIndices],
                                      indices.layout.OffsetOf(index)),
                form.rows);
            BlockTile tile{};
            tile.blocks = form.k / kValuesPerBlock;
            tile.strip = weight.strips + row / lanes * weight.strip_bytes;
            Simd().blocks[format].widen(tile, row % lanes,
                                        arguments.output<float>() + index * form.k);
          }
        });
  };
  return {run, packed.workspace_bytes()};
}

Support IfRoundingIsAllowed(const Signature& signature, Support support) {
  if (signature.precision == ops::Precision::kMedium) return support;
  return Support::Decline("needs the precision medium");
}

void AddStripKernels(KernelList& list, const BlockEncoding& each) {
  const auto add = [&](const char* op, bool rounds, const SupportsFunction& supports,
                       ops::PrepareFunction prepare) {
    const auto checked = [=](const Signature& signature) {
      return rounds ? IfRoundingIsAllowed(signature, supports(signature)) : supports(signature);
    };
    list.Add(op, rounds ? "int8_blocks" : "blocks", checked, std::move(prepare));
    list.kernels.back().encodings = {each.name};
  };
  const BlockFormat format = each.format;
  const auto supports_matmul = [format](const Signature& signature) {
    return WithRowsOfMatMul(SupportOfStrips(format, signature, schema::MatMul::kB));
  };
  const auto supports_groups = [format](const Signature& signature) {
    Support support = SupportOfStrips(format, signature, ops::GroupedProduct::kWeights);
    support.inputs = {Access::kDense, Access::kAnyStrides, Access::kAnyStrides, Access::kDense};
    return support;
  };
  const auto supports_rows = [format](const Signature& signature) {
    if (!signature.inputs[schema::GetRows::kIndices]) return Support::Decline("needs indices");
    return SupportOfStrips(format, signature, schema::GetRows::kWeight);
  };
  for (const bool rounds : {false, true}) {
    add(schema::MatMul::kName, rounds, supports_matmul,
        std::bind_front(PrepareStripMatMul, format, rounds));
    add(ops::GroupedProduct::kName, rounds, supports_groups,
        std::bind_front(PrepareStripGroups, format, rounds));
  }
  add(schema::GetRows::kName, false, supports_rows, std::bind_front(PrepareStripRows, format));
}

void AddPanelKernel(KernelList& list, const PanelEncoding& each, BlockFormat format) {
  using schema::MatMul;
  const auto supports = [each](const Signature& signature) {
    const int64_t k = signature.attributes.GetInt("k");
    if (k == 0 || k % kValuesPerBlock != 0 ||
        signature.attributes.GetInt("block_size") % kValuesPerBlock != 0)
      return Support::Decline("needs rows and blocks that are multiples of 32");
    return IfRoundingIsAllowed(signature, WithRowsOfMatMul(SupportOfWeight(each.format, signature,
                                                                           MatMul::kWeightInputs)));
  };
  list.Add(MatMul::kName, "int8_blocks", supports, [each, format](const Problem& problem) {
    // One row waits for memory, which a whole panel streams faster than a strip of it.
    if (problem.output().layout.count() == problem.output().shape().back())
      return PrepareUnroundedPanels(each, problem);
    const PackedParts packed(problem, MatMul::kWeightInputs);
    const auto weight_of = [packed,
                            panels = packed.PanelsOf(each.format)](const Arguments& arguments) {
      BlockGemm::Weight weight{nullptr, 0, panels};
      weight.panels.words = static_cast<const uint32_t*>(packed.Get(arguments, kValues));
      weight.panels.scales = packed.Get(arguments, kBlockScales);
      weight.panels.zeros = packed.Get(arguments, kBlockZeros);
      return weight;
    };
    return PrepareBlockMatMul(format, true, problem, packed.workspace_bytes(), weight_of);
  });
  list.kernels.back().encodings = {std::string(each.encoding)};
}

}  // namespace

void AddBlockWeights(KernelList& list) {
  for (const BlockEncoding& each : kGgufEncodings) {
    AddStripKernels(list, each);
  }
  for (const PanelEncoding& each : kPanelEncodings) {
    if (each.format == kEightUInt4) AddPanelKernel(list, each, kUInt4Panels);
    if (each.format == kFourUInt8) AddPanelKernel(list, each, kUInt8Panels);
  }
}

}  // namespace infini::cpu
