#include "kernels/cpu/elementwise/hoisting.h"

#include <map>

#include "infini/ops/scratch.h"
#include "kernels/cpu/elementwise/map.h"
#include "kernels/cpu/kernels.h"
#include "ops/rules.h"

namespace infini::cpu {
namespace {

using ops::ElementwiseProgram;

// What computes one value of a larger program, from some of its other values.
struct ProgramPart {
  ElementwiseProgram program;
  std::vector<size_t> sources;  // The larger program's number for each input.

  // `is_given` is by value, and holds for the larger program's inputs.
  ProgramPart(const ElementwiseProgram& whole, size_t result, const std::vector<bool>& is_given) {
    std::map<size_t, size_t> numbers = {{result, 0}};  // Of the values that are needed.
    for (size_t value = result + 1; value-- > 0;) {
      if (!numbers.contains(value)) continue;
      if (is_given[value]) {
        numbers[value] = sources.size();
        sources.push_back(value);
        continue;
      }
      for (const size_t operand : whole.instructions[value - whole.input_count].operands) {
        numbers.emplace(operand, 0);
      }
    }
    program.input_count = sources.size();
    for (auto& [value, number] : numbers) {
      if (is_given[value]) continue;
      number = sources.size() + program.instructions.size();
      program.instructions.push_back(whole.instructions[value - whole.input_count]);
      for (size_t& operand : program.instructions.back().operands) {
        operand = numbers.at(operand);
      }
    }
  }
};

// The inputs as they are, and the instructions' results as dense tensors.
std::vector<ops::Operand> ValuesOf(const Problem& problem, size_t first_input) {
  std::vector<ops::Operand> values;
  for (size_t index = first_input; index < problem.inputs.size(); ++index) {
    values.push_back(problem.input(index));
  }
  for (const auto& instruction : problem.attributes.GetProgram()->instructions) {
    ops::Dims shape;
    for (const size_t operand : instruction.operands) {
      shape = ops::TryBroadcast(shape, ops::ToDims(values[operand].shape())).value();
    }
    values.push_back({instruction.dtype, Layout::Dense(ops::ToSizes(shape).value())});
  }
  return values;
}

struct HoistedValue {
  size_t value;
  size_t place;  // In the workspace.
  std::vector<size_t> sources;
  Map map;
};

}  // namespace

PreparedKernel PrepareWithHoisting(const Problem& problem, size_t first_input,
                                   const ops::PrepareFunction& prepare) {
  constexpr int64_t kFewestRepeats = 4;
  const ElementwiseProgram& whole = *problem.attributes.GetProgram();
  const std::vector<ops::Operand> values = ValuesOf(problem, first_input);
  std::vector<bool> is_input(values.size());
  std::fill_n(is_input.begin(), whole.input_count, true);
  std::vector<bool> is_given = is_input;
  for (size_t value = whole.input_count; value + 1 < values.size(); ++value) {
    is_given[value] = whole.instructions[value - whole.input_count].op != nullptr &&
                      values[value].layout.count() <= values.back().layout.count() / kFewestRepeats;
  }
  const ProgramPart rest(whole, values.size() - 1, is_given);
  if (is_given == is_input || values.back().layout.count() == 0 ||
      rest.sources.size() > ElementwiseProgram::kMaxInputs) {
    return prepare(problem);
  }

  ops::Attributes attributes = problem.attributes;
  attributes.Set({"program", std::make_shared<const ElementwiseProgram>(rest.program)});
  Problem inner{attributes, problem.inputs, problem.outputs, {}, problem.threads};
  inner.inputs.resize(first_input);
  for (const size_t source : rest.sources) {
    inner.inputs.emplace_back(values[source]);
  }
  const PreparedKernel kernel = prepare(inner);
  ops::Scratch scratch;
  scratch.Reserve(kernel.workspace_bytes);
  std::vector<HoistedValue> hoisted;
  for (const size_t value : rest.sources) {
    if (is_input[value]) continue;
    const ProgramPart part(whole, value, is_input);
    std::vector<ops::Operand> inputs(part.sources.size());
    std::ranges::transform(part.sources, inputs.begin(),
                           [&](size_t source) { return values[source]; });
    const auto formula = [&](const ops::Expressions& x) { return part.program.Apply(x); };
    hoisted.push_back({value, scratch.Reserve(ops::Span(values[value]).bytes), part.sources,
                       Map(formula, inputs, values[value].layout, problem.threads)});
  }
  const auto run = [=, sources = rest.sources,
                    count = whole.input_count](const Arguments& arguments) {
    std::array<const void*, ElementwiseProgram::kMaxInputs + ElementwiseProgram::kMaxInstructions>
        places;
    std::copy_n(arguments.inputs + first_input, count, places.begin());
    const auto locate = [&](const std::vector<size_t>& wanted, size_t leading) {
      rt::SmallVector<const void*> inputs(arguments.inputs, arguments.inputs + leading);
      for (const size_t value : wanted) {
        inputs.push_back(places[value]);
      }
      return inputs;
    };
    for (const HoistedValue& part : hoisted) {
      void* place = static_cast<std::byte*>(arguments.workspace) + part.place;
      part.map.Run(locate(part.sources, 0).data(), place);
      places[part.value] = place;
    }
    kernel.run(
        {locate(sources, first_input).data(), arguments.outputs, arguments.workspace, nullptr});
  };
  return {run, scratch.bytes()};
}

}  // namespace infini::cpu
