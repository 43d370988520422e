// The kernel of every elementwise operator.
#include "kernels/cpu/elementwise/map.h"

#include "infini/ops/registry.h"
#include "infini/ops/schemas/elementwise.h"
#include "kernels/cpu/elementwise/hoisting.h"
#include "kernels/cpu/kernels.h"
#include "ops/host/strided_loop.h"

namespace infini::cpu {
namespace {

std::vector<rt::DataType> TypesOf(const std::vector<ops::Operand>& operands) {
  std::vector<rt::DataType> types(operands.size());
  std::ranges::transform(operands, types.begin(), &ops::Operand::dtype);
  return types;
}

std::vector<Layout> WalkedLayouts(const std::vector<ops::Operand>& inputs, const Layout& output) {
  std::vector<Layout> layouts = {output};
  for (const ops::Operand& input : inputs) {
    layouts.push_back(input.layout.BroadcastTo(output.shape));
  }
  return layouts;
}

Formula FormulaOf(std::string_view op, const ops::Attributes& attributes) {
  return [op, &attributes](const ops::Expressions& inputs) {
    if (op == schema::FusedElementwise::kName) return attributes.GetProgram()->Apply(inputs);
    return inputs[0].With(op, {inputs.begin() + 1, inputs.end()}, attributes);
  };
}

Support SupportsMap(std::string_view op, const Signature& signature) {
  std::vector<rt::DataType> types;
  types.reserve(signature.inputs.size());
  for (const std::optional<ops::TensorInfo>& input : signature.inputs) {
    types.push_back(input.value().dtype);
  }
  if (MapProgram::Compile(types, FormulaOf(op, signature.attributes))) return {.is_fusible = true};
  return Support::Decline("has no vector form for these types");
}

}  // namespace

Map::Map(const Formula& formula, const std::vector<ops::Operand>& inputs, const Layout& output,
         int threads)
    : program_(MapProgram::Compile(TypesOf(inputs), formula).value()),
      walk_(BlockWalk::InOrderOfFirst(WalkedLayouts(inputs, output))),
      threads_(threads),
      is_far_(ops::IsFar(output.count() * static_cast<int64_t>(SizeOf(program_.result_type())),
                         threads)) {}

void Map::Run(const void* const* inputs, void* output) const {
  const auto compute = [&](int64_t begin, int64_t end, int) {
    MapRunner runner(program_, is_far_);
    walk_.ForEach(begin, end, [&](const BlockWalk::Block& block) {
      const auto locate = [&](const void* data, rt::DataType dtype, size_t operand) {
        return Strided{ops::Advance(data, dtype, block.offsets[operand]), walk_.pitch(operand),
                       walk_.step(operand)};
      };
      std::array<Strided, ops::ElementwiseProgram::kMaxInputs> sources;
      for (size_t input = 0; input < program_.input_count(); ++input) {
        sources[input] = locate(inputs[input], program_.input_type(input), input + 1);
      }
      runner.Compute(sources.data(), locate(output, program_.result_type(), 0), block.rows,
                     block.columns);
    });
  };
  ops::ParallelRanges(threads_, walk_.count(), walk_.block_elements(), compute);
}

PreparedKernel PrepareMap(std::string_view op, const Problem& problem) {
  std::vector<ops::Operand> inputs;
  inputs.reserve(problem.inputs.size());
  for (const std::optional<ops::Operand>& input : problem.inputs) {
    inputs.push_back(input.value());
  }
  return {[map = Map(FormulaOf(op, problem.attributes), inputs, problem.output().layout,
                     problem.threads)](const Arguments& arguments) {
    map.Run(arguments.inputs, arguments.outputs[0]);
  }};
}

PreparedKernel PrepareConversion(const ops::Operand& source, const ops::Operand& target,
                                 int threads) {
  const ops::Attributes attributes{{"to", std::string(NameOf(target.dtype))}};
  return PrepareMap("cast", {attributes, {source}, {target}, {}, threads});
}

void AddElementwise(KernelList& list) {
  for (const ops::Definition* op : ops::ListOperators()) {
    const bool only_copies = op->name == "copy" || op->name == "bit_cast";
    if (!op->is_elementwise || only_copies) continue;
    const std::string_view name = op->name;
    ops::PrepareFunction prepare = std::bind_front(PrepareMap, name);
    if (name == schema::FusedElementwise::kName)
      prepare = [prepare](const Problem& problem) {
        return PrepareWithHoisting(problem, 0, prepare);
      };
    list.AddForAnyType(op->name, "vector", std::bind_front(SupportsMap, name), prepare);
  }
}

}  // namespace infini::cpu
