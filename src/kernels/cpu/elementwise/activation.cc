#include "kernels/cpu/elementwise/activation.h"

#include <cmath>

#include "ops/elementwise/activation.h"
#include "ops/elementwise/program.h"

namespace infini::cpu {
namespace {

ops::SharedProgram ProgramOf(const ops::Attributes& attributes) {
  const bool has_one = attributes.GetString("activation") == ops::kProgramActivation;
  return has_one ? attributes.GetProgram() : nullptr;
}

std::optional<MapProgram> CompileActivation(const ops::Attributes& attributes) {
  const ops::SharedProgram program = ProgramOf(attributes);
  return MapProgram::Compile(
      std::vector(program ? program->input_count : 1, rt::DataType::kFloat32),
      [&](const ops::Expressions& inputs) {
        return program ? program->Apply(inputs) : ops::ApplyActivation(inputs[0], attributes);
      });
}

}  // namespace

std::optional<Bounds> BoundsOf(const ops::Attributes& attributes) {
  const std::string& name = attributes.GetString("activation");
  if (name == "relu") return Bounds{0, kUnbounded.high};
  const ops::Floats& bounds = attributes.GetFloats("activation_parameters");
  if (name != "clamp" || std::isnan(bounds[0]) || std::isnan(bounds[1])) return std::nullopt;
  return Bounds{static_cast<float>(bounds[0]), static_cast<float>(bounds[1])};
}

Activation::Activation(const ops::Attributes& attributes)
    : bounds_(BoundsOf(attributes)), program_(ProgramOf(attributes)) {
  if (!bounds_ && !attributes.GetString("activation").empty())
    rest_ = std::make_shared<const MapProgram>(CompileActivation(attributes).value());
}

bool Activation::HasVectorForm(const ops::Attributes& attributes) {
  return attributes.GetString("activation").empty() || BoundsOf(attributes) ||
         CompileActivation(attributes);
}

void Activation::RunRest(const ResultBlock& block) const {
  std::array<Strided, ops::ElementwiseProgram::kMaxInputs> inputs;
  size_t count = 0;
  inputs[count++] = {block.data, block.pitch, 1};
  if (program_) {
    if (program_->reads_residual()) inputs[count++] = {block.residual, block.residual_pitch, 1};
    for (const std::vector<float>& list : program_->channel_lists) {
      inputs[count++] = {list.data() + block.first_channel, 0, 1};
    }
  }
  MapRunner(*rest_).Compute(inputs.data(), inputs[0], block.rows, block.columns);
}

FinishingPass::FinishingPass(const ops::Problem& problem, const ops::Definition::Epilogue& epilogue,
                             std::vector<ops::Operand> operands, const Formula& formula)
    : program_(ProgramOf(problem.attributes)) {
  const auto own_count = std::ssize(operands);
  if (epilogue.residual_input && problem.has_input(*epilogue.residual_input)) {
    residual_input_ = epilogue.residual_input;
    operands.push_back(problem.input(*residual_input_));
  }
  for (size_t list = 0; program_ && list < program_->channel_lists.size(); ++list) {
    operands.push_back({rt::DataType::kFloat32,
                        ops::ChannelListLayout(problem.output().shape(), epilogue.channel_axis)});
  }
  const auto whole = [&](const ops::Expressions& inputs) {
    ops::Expression x = formula({inputs.begin(), inputs.begin() + own_count});
    auto rest = inputs.begin() + own_count;
    if (residual_input_ && !(program_ && program_->reads_residual())) x = x + *rest++;
    if (!program_) return ops::ApplyActivation(x, problem.attributes);
    ops::Expressions arguments = {x};
    arguments.insert(arguments.end(), rest, inputs.end());
    return program_->Apply(arguments);
  };
  map_.emplace(whole, operands, problem.output().layout, problem.threads);
}

void FinishingPass::Run(std::initializer_list<const void*> operands,
                        const ops::Arguments& arguments) const {
  std::array<const void*, ops::ElementwiseProgram::kMaxInputs> inputs{};
  auto* next = std::copy(operands.begin(), operands.end(), inputs.data());
  if (residual_input_) *next++ = arguments.inputs[*residual_input_];
  for (size_t list = 0; program_ && list < program_->channel_lists.size(); ++list) {
    *next++ = program_->channel_lists[list].data();
  }
  map_->Run(inputs.data(), arguments.outputs[0]);
}

}  // namespace infini::cpu
