// Moving elements to another layout or type.
#include "ops/elementwise/copy.h"

#include "infini/ops/schemas/elementwise.h"
#include "ops/builtin.h"
#include "ops/host/copy.h"
#include "ops/host/map.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

PreparedKernel PrepareViewCopy(CopyMaker make_copy, const Problem& problem, const View& view) {
  const Operand& output = problem.output();
  const CopyFunction copy =
      make_copy(output.dtype, {output.shape(), view.strides}, output.layout, problem.threads);
  return {[copy, dtype = output.dtype, offset = view.offset](const Arguments& arguments) {
    copy(Advance(arguments.inputs[0], dtype, offset), arguments.outputs[0]);
  }};
}

Definition Copy() {
  return {
      .name = "copy",
      .summary = "Copies the elements into the layout of out.",
      .inputs = schema::Unary::Inputs(),
      .type_rule = UniformType(TypeClass::kAny),
      .shape_rule = BroadcastShape,
      .reference =
          [](const Problem& problem) {
            return PrepareViewCopy(MakeCopy<StridedCopy>, problem, {problem.input(0).strides()});
          },
      .in_place_inputs = {0},
      .is_elementwise = true,
      .moves_elements = true,
  };
}

void CastShape(Inference& inference) {
  BroadcastShape(inference);
  if (inference.output().dtype == DataType::kInt64) inference.output().values = inference.values(0);
}

// "to" is the name of a type.
Definition Cast() {
  return {
      .name = "cast",
      .summary =
          "Converts to another type. Floats round to nearest even, integers wrap, and a float "
          "becomes an integer by truncation, saturating, with NaN as 0.",
      .inputs = schema::Unary::Inputs(),
      .attributes = {{"to", "float32"}},
      .type_rule =
          [](Inference& inference) {
            inference.output().dtype = rt::DataTypeFromName(inference.attributes.GetString("to"));
          },
      .shape_rule = CastShape,
      .reference = MapReference<1>(std::identity{}),
      .in_place_inputs = {0},
      .is_elementwise = true,
  };
}

void BitCastType(Inference& inference) {
  const DataType to = rt::DataTypeFromName(inference.attributes.GetString("to"));
  if (BitsOf(to) != BitsOf(inference.dtype(0))) {
    Fail("{} and {} have different numbers of bits", NameOf(inference.dtype(0)), NameOf(to));
  }
  inference.output().dtype = to;
}

Definition BitCast() {
  Definition definition = Copy();
  definition.name = "bit_cast";
  definition.summary = "The same bits, as another type.";
  definition.attributes = {{"to", "float32"}};
  definition.type_rule = BitCastType;
  definition.is_internal = true;
  return definition;
}

}  // namespace

PreparedKernel PrepareCopyOfView(CopyMaker make_copy, const Definition& op,
                                 const Problem& problem) {
  if (const std::optional<View> view = op.view(problem))
    return PrepareViewCopy(make_copy, problem, *view);

  // Every view rule accepts a dense input, so go through one in the workspace.
  const Operand& input = problem.input(0);
  const Layout dense = Layout::Dense(input.shape());
  Problem dense_problem = problem;
  dense_problem.inputs[0].value().layout = dense;
  return {[densify = make_copy(input.dtype, input.layout, dense, problem.threads),
           copy = PrepareViewCopy(make_copy, dense_problem, op.view(dense_problem).value())](
              const Arguments& arguments) {
            densify(arguments.inputs[0], arguments.workspace);
            copy.run({&arguments.workspace, arguments.outputs, nullptr, nullptr});
          },
          ByteSize(dense.count(), input.dtype)};
}

Definition WithViewReference(Definition definition) {
  definition.reference = std::bind_front(PrepareCopyOfView, MakeCopy<StridedCopy>, definition);
  return definition;
}

void DefineCopyAndCast(Definitions& definitions) {
  definitions.push_back(Copy());
  definitions.push_back(Cast());
  definitions.push_back(BitCast());
}

}  // namespace infini::ops
