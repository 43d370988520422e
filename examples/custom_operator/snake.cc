// A module that adds an operator: Snake, the periodic activation of some vocoders. Python then has
// infini.ops.snake, and a model may have nodes of the type Snake in the domain com.example.
#include <infini/error.h>
#include <infini/ops.h>
#include <infini/ops/schemas/elementwise.h>

#include <cmath>
#include <string>

namespace {

namespace ops = infini::ops;
using infini::schema::Unary;

// The rules also validate, so no kernel has to.
void SnakeType(ops::Inference& inference) {
  const ops::DataType dtype = inference.dtype(Unary::kInput);
  if (dtype != ops::DataType::kFloat32)
    throw infini::Error("input must be float32, but is " + std::string(NameOf(dtype)));
  if (inference.attributes.GetFloat("alpha") == 0)
    throw infini::Error("alpha must not be 0", infini::Error::Kind::kArgument);
  inference.output().dtype = dtype;
}

void SnakeShape(ops::Inference& inference) {
  inference.output().shape = inference.shape(Unary::kInput);
}

// The reference takes any strides. Faster kernels can be added with RegisterKernel.
ops::PreparedKernel PrepareSnake(const ops::Problem& problem) {
  return {[input = problem.input(Unary::kInput).layout, output = problem.output().layout,
           alpha = problem.attributes.GetFloat("alpha")](const ops::Arguments& arguments) {
    for (std::int64_t index = 0; index < output.count(); ++index) {
      const double x = arguments.input<float>(Unary::kInput)[input.OffsetOf(index)];
      const double sine = std::sin(alpha * x);
      arguments.output<float>()[output.OffsetOf(index)] =
          static_cast<float>(x + sine * sine / alpha);
    }
  }};
}

// With this, a model that has the operator stays on any device that has sin, mul and add.
ops::Expressions DecomposeSnake(const ops::Expressions& inputs, const ops::Attributes& attributes) {
  const ops::Expression x = inputs[Unary::kInput];
  const double alpha = attributes.GetFloat("alpha");
  const ops::Expression sine = (x * alpha).Apply("sin");
  return {x + sine * sine * (1 / alpha)};
}

void Register() {
  ops::Definition snake;
  snake.name = "snake";
  snake.summary = "x + sin(alpha * x) ** 2 / alpha, for each element x.";
  snake.inputs = Unary::Inputs();
  snake.attributes = {{"alpha", 1.0}};
  snake.type_rule = SnakeType;
  snake.shape_rule = SnakeShape;
  snake.reference = PrepareSnake;
  snake.decomposition = DecomposeSnake;
  snake.is_elementwise = true;
  snake.onnx_type = "com.example.Snake";
  ops::RegisterOperator(snake);
}

}  // namespace

INFINI_KERNEL_MODULE(Register)
