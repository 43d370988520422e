// Fused elementwise operators: on their own, before a reduction, and as an activation.
#include "ops/elementwise/program.h"

#include "infini/ops/registry.h"
#include "infini/ops/schemas/elementwise.h"
#include "infini/ops/schemas/reduction.h"
#include "infini/ops/scratch.h"
#include "ops/builtin.h"
#include "ops/elementwise/activation.h"
#include "ops/host/elements.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

// Runs the reference of each instruction on whole tensors, in the workspace.
PreparedKernel PrepareProgram(const Problem& problem) {
  struct Stage {
    PreparedKernel kernel;
    size_t offset;
  };
  const SharedProgram program = problem.attributes.GetProgram();
  const Sizes& shape = problem.output().shape();
  std::vector<Operand> values;
  values.reserve(problem.inputs.size() + program->instructions.size());
  for (size_t index = 0; index < problem.inputs.size(); ++index) {
    values.push_back({problem.input(index).dtype, problem.input(index).layout.BroadcastTo(shape)});
  }
  Scratch scratch;
  std::vector<Stage> stages;
  for (const ElementwiseProgram::Instruction& instruction : program->instructions) {
    if (instruction.op == nullptr) {
      values.push_back({instruction.dtype, Layout{}.BroadcastTo(shape)});
      stages.push_back({{}, scratch.Reserve(sizeof(double))});
      continue;
    }
    const bool is_last = &instruction == &program->instructions.back();
    const Operand result{instruction.dtype,
                         is_last ? problem.output().layout : Layout::Dense(shape)};
    Problem own{instruction.attributes, {}, {result}, {}, problem.threads};
    for (const size_t operand : instruction.operands) {
      own.inputs.emplace_back(values[operand]);
    }
    stages.push_back(
        {instruction.op->reference(own), scratch.Reserve(is_last ? 0 : Span(result).bytes)});
    values.push_back(result);
  }
  const auto run = [program, stages](const Arguments& arguments) {
    rt::SmallVector<const void*> places(arguments.inputs, arguments.inputs + program->input_count);
    for (size_t index = 0; index < stages.size(); ++index) {
      const ElementwiseProgram::Instruction& instruction = program->instructions[index];
      void* place = static_cast<std::byte*>(arguments.workspace) + stages[index].offset;
      if (index + 1 == stages.size()) place = arguments.outputs[0];
      rt::SmallVector<const void*> operands;
      for (const size_t operand : instruction.operands) {
        operands.push_back(places[operand]);
      }
      if (instruction.op == nullptr) {
        StoreOne(instruction.dtype, place, 0, instruction.number);
      } else {
        stages[index].kernel.run({operands.data(), &place, nullptr, nullptr});
      }
      places.push_back(place);
    }
  };
  return {run, scratch.bytes()};
}

void ProgramType(Inference& inference) {
  inference.output().dtype = inference.attributes.GetProgram()->instructions.back().dtype;
}

Definition FusedElementwise() {
  return {
      .name = schema::FusedElementwise::kName,
      .summary = "A program of elementwise operators, with broadcasting.",
      .inputs = schema::FusedElementwise::Inputs(),
      .type_rule = ProgramType,
      .shape_rule = BroadcastShape,
      .reference = PrepareProgram,
      .is_internal = true,
      .is_elementwise = true,
  };
}

void FusedReduceShape(Inference& inference) {
  using enum schema::FusedReduce::Input;
  const TensorInfo mapped =
      FindOperator(schema::FusedElementwise::kName)
          .Infer(inference.attributes,
                 {inference.inputs.begin() + kFirstInput, inference.inputs.end()})[0];
  inference.outputs = FindOperator(inference.attributes.GetString("reduction"))
                          .Infer(inference.attributes, {&mapped, inference.inputs[kAxes]});
}

PreparedKernel PrepareFusedReduce(const Problem& problem) {
  using enum schema::FusedReduce::Input;
  const Operand mapped{problem.output().dtype, Layout::Dense(CommonShape(problem, kFirstInput))};
  Problem map = problem;
  map.inputs.erase(map.inputs.begin());
  map.outputs = {mapped};
  Problem reduce = problem;
  reduce.inputs = {mapped, problem.inputs[kAxes]};
  const PreparedKernel first = PrepareProgram(map);
  const auto run =
      [first, second = FindOperator(problem.attributes.GetString("reduction")).reference(reduce)](
          const Arguments& arguments) {
        void* between = static_cast<std::byte*>(arguments.workspace) + first.workspace_bytes;
        first.run({arguments.inputs + kFirstInput, &between, arguments.workspace, nullptr});
        second.run({&between, arguments.outputs, nullptr, nullptr});
      };
  return {run, first.workspace_bytes + Span(mapped).bytes};
}

Definition FusedReduce() {
  return {
      .name = schema::FusedReduce::kName,
      .summary = "A reduction of the result of a program of elementwise operators.",
      .inputs = schema::FusedReduce::Inputs(),
      .attributes = {{"reduction", "reduce_sum"}, {"keep_dims", true}, {"empty_is_none", false}},
      .type_rule = ProgramType,
      .shape_rule = FusedReduceShape,
      .reference = PrepareFusedReduce,
      .is_internal = true,
  };
}

// The operator without its activation, and then the program on its output.
PreparedKernel PrepareWithProgram(const PrepareFunction& reference, Definition::Epilogue epilogue,
                                  const Problem& problem) {
  const SharedProgram program = problem.attributes.GetProgram();
  const Attributes plain_attributes = WithActivation(problem.attributes);
  Problem plain{plain_attributes, problem.inputs, problem.outputs, {}, problem.threads};
  Problem after{problem.attributes, {problem.output()}, problem.outputs, {}, problem.threads};
  const size_t residual = epilogue.residual_input.value_or(0);
  if (program->reads_residual()) after.inputs.push_back(std::exchange(plain.inputs[residual], {}));
  after.inputs.resize(program->input_count,
                      Operand{DataType::kFloat32,
                              ChannelListLayout(problem.output().shape(), epilogue.channel_axis)});
  const PreparedKernel first = reference(plain);
  const PreparedKernel second = PrepareProgram(after);
  const auto run = [=, input_count = problem.inputs.size()](const Arguments& arguments) {
    rt::SmallVector<const void*> inputs(arguments.inputs, arguments.inputs + input_count);
    rt::SmallVector<const void*> operands(1, arguments.outputs[0]);
    if (program->reads_residual()) operands.push_back(std::exchange(inputs[residual], nullptr));
    for (const std::vector<float>& list : program->channel_lists) {
      operands.push_back(list.data());
    }
    first.run({inputs.data(), arguments.outputs, arguments.workspace, nullptr});
    second.run({operands.data(), arguments.outputs, arguments.workspace, nullptr});
  };
  return {run, std::max(first.workspace_bytes, second.workspace_bytes)};
}

}  // namespace

Expression ElementwiseProgram::Apply(Expressions inputs) const {
  Expressions& values = inputs;
  for (const Instruction& instruction : instructions) {
    if (instruction.op == nullptr) {
      values.push_back(values[0].Scalar(instruction.dtype, instruction.number));
      continue;
    }
    Expressions others;
    for (size_t index = 1; index < instruction.operands.size(); ++index) {
      others.push_back(values[instruction.operands[index]]);
    }
    values.push_back(
        values[instruction.operands[0]].With(instruction.op->name, others, instruction.attributes));
  }
  return values.back();
}

Definition WithEpilogue(Definition definition, Definition::Epilogue epilogue) {
  definition.epilogue = epilogue;
  definition.reference = [epilogue, plain = definition.reference](const Problem& problem) {
    const bool has_program = problem.attributes.GetString("activation") == kProgramActivation;
    return has_program ? PrepareWithProgram(plain, epilogue, problem) : plain(problem);
  };
  return definition;
}

Layout ChannelListLayout(const Sizes& shape, int64_t channel_axis) {
  Layout list{shape, Sizes(shape.size(), 0)};
  list.strides[ResolveAxis(channel_axis, shape.size())] = 1;
  return list;
}

Sizes CommonShape(const Problem& problem, size_t first) {
  Dims shape;
  for (size_t index = first; index < problem.inputs.size(); ++index) {
    shape = TryBroadcast(shape, ToDims(problem.input(index).shape())).value();
  }
  return ToSizes(shape).value();
}

void DefineFusedOperators(Definitions& definitions) {
  definitions.push_back(FusedElementwise());
  definitions.push_back(FusedReduce());
}

}  // namespace infini::ops
