// Exchanges between the ranks of the process's group. Unless "checked" is off, each first checks
// that the ranks mean the same exchange.
#include "base/format.h"
#include "infini/ops/scratch.h"
#include "infini/rt/driver.h"
#include "infini/rt/group.h"
#include "ops/builtin.h"
#include "ops/host/copy.h"
#include "ops/rules.h"

namespace infini::ops {
namespace collectives {
namespace {

using Kind = rt::Collective::Kind;

constexpr auto kOperators =
    std::to_array<std::pair<const char*, Kind>>({{"all_reduce", Kind::kAllReduce},
                                                 {"all_gather", Kind::kAllGather},
                                                 {"reduce_scatter", Kind::kReduceScatter},
                                                 {"broadcast", Kind::kBroadcast},
                                                 {"send", Kind::kSend},
                                                 {"receive", Kind::kReceive}});

rt::Group& GroupFor(const Attributes& attributes) {
  rt::Group* group = rt::Group::Current();
  if (group == nullptr) {
    Fail(Error::Kind::kNotSupported,
         "this process is no rank of a group; start it with mpiexec, and call "
         "infini.distributed.init() or init_comm first");
  }
  if (attributes.Find("ranks") != nullptr && attributes.GetInt("ranks") != group->size())
    Fail("it is for {} ranks, but there are {}", attributes.GetInt("ranks"), group->size());
  return *group;
}

int RankNamed(const Attributes& attributes, const char* name, const rt::Group& group) {
  const int64_t rank = attributes.Find(name) != nullptr ? attributes.GetInt(name) : 0;
  if (rank < 0 || rank >= group.size())
    Fail("{} is {}, but there are {} ranks", name, rank, group.size());
  return static_cast<int>(rank);
}

// For dense tensors.
PreparedKernel PrepareExchange(Kind kind, const Problem& problem) {
  const Attributes& attributes = problem.attributes;
  rt::Group& group = GroupFor(attributes);
  const Operand& piece = kind == Kind::kReduceScatter ? problem.output() : problem.input(0);
  rt::Collective form{kind,        nullptr,
                      nullptr,     static_cast<size_t>(piece.layout.count()),
                      piece.dtype, RankNamed(attributes, "root", group)};
  if (form.reduces()) form.reduction = rt::ReductionFromName(attributes.GetString("reduction"));
  bool takes_part = true;
  if (form.is_between_two()) {
    const int source = RankNamed(attributes, "source", group);
    const int destination = RankNamed(attributes, "destination", group);
    takes_part = group.rank() == (kind == Kind::kSend ? source : destination);
    form.peer = kind == Kind::kSend ? destination : source;
  }
  const auto run = [=, &group, device = problem.device, shape = ListText(piece.shape()),
                    is_checked = attributes.GetBool("checked")](const Arguments& arguments) {
    rt::Collective collective = form;
    collective.input = arguments.inputs[0];
    collective.output = arguments.outputs[0];
    collective.stream = arguments.stream;
    if (kind == Kind::kSend || !takes_part) {
      rt::DriverFor(device)->Copy(device.index(), collective.output, collective.input,
                                  form.count * SizeOf(form.dtype), rt::CopyKind::kDeviceToDevice,
                                  arguments.stream);
    }
    if (!takes_part) return;
    is_checked ? group.RunChecked(collective, device, shape) : group.Run({collective}, device);
  };
  return {run};
}

PreparedKernel PrepareForAnyStrides(Kind kind, const Problem& problem) {
  const Operand& input = problem.input(0);
  const Operand& output = problem.output();
  const Operand dense_input{input.dtype, Layout::Dense(input.shape())};
  const Operand dense_output{output.dtype, Layout::Dense(output.shape())};
  Scratch space;
  space.Reserve(Span(dense_input).bytes);
  const size_t result = space.Reserve(Span(dense_output).bytes);
  const auto run =
      [=, exchange = PrepareExchange(kind, {problem.attributes, {dense_input}, {dense_output}}),
       gather = MakeCopy<StridedCopy>(input.dtype, input.layout, dense_input.layout, 1),
       scatter = MakeCopy<StridedCopy>(output.dtype, dense_output.layout, output.layout, 1)](
          const Arguments& arguments) {
        const void* source = arguments.workspace;
        void* target = static_cast<std::byte*>(arguments.workspace) + result;
        gather(arguments.inputs[0], arguments.workspace);
        exchange.run({&source, &target, nullptr, nullptr});
        scatter(target, arguments.outputs[0]);
      };
  return {run, space.bytes()};
}

void ExchangeType(Inference& inference) {
  const DataType dtype = inference.output().dtype = inference.dtype(0);
  const Attribute* reduction = inference.attributes.Find("reduction");
  if (reduction == nullptr) return;
  rt::ReductionFromName(inference.attributes.GetString("reduction"));
  if (!IsFloat(dtype) && !IsInteger(dtype))
    Fail(Error::Kind::kType, "{} must hold numbers, but is {}", inference.name(0), NameOf(dtype));
}

int64_t RanksOf(const Inference& inference) {
  const int64_t ranks = inference.attributes.GetInt("ranks");
  if (ranks < 1) Fail(Error::Kind::kArgument, "ranks is {}, but must be at least 1", ranks);
  return ranks;
}

void KeptShape(Inference& inference) { inference.output().shape = inference.shape(0); }

void GatheredShape(Inference& inference) {
  Dims& shape = inference.output().shape.emplace(inference.shape(0));
  shape.insert(shape.begin(), RanksOf(inference));
}

void ScatteredShape(Inference& inference) {
  const Dims& shape = inference.shape(0);
  if (shape.empty() || shape[0].Differs(RanksOf(inference))) {
    Fail(Error::Kind::kShape, "{} must have a row for each of {} ranks, but is {}",
         inference.name(0), RanksOf(inference), ToString(shape));
  }
  inference.output().shape = Dims(shape.begin() + 1, shape.end());
}

Dim& SharedAxis(Inference& inference) {
  Dims& shape = inference.output().shape.emplace(inference.shape(0));
  return shape[ResolveAxis(inference.attributes.GetInt("axis"), shape.size())];
}

void OwnPartShape(Inference& inference) {
  Dim& size = SharedAxis(inference);
  const int64_t ranks = RanksOf(inference);
  if (!size.is_number() || size == 0 || (size.number() % ranks != 0 && ranks % size.number() != 0))
    Fail(Error::Kind::kShape, "{} ranks cannot share an axis of {}", ranks, size.ToString());
  size = std::max<int64_t>(size.number() / ranks, 1);
}

void JoinedShape(Inference& inference) {
  Dim& size = SharedAxis(inference);
  size = size * RanksOf(inference);
}

// The engine's splitting replaces these two.
void DefineMarker(Definitions& definitions, const char* name, const char* summary,
                  Definition::Rule shape_rule) {
  const auto prepare = [](const Problem& /*problem*/) -> PreparedKernel {
    Fail(Error::Kind::kNotSupported, "it needs a model that is loaded with a group");
  };
  definitions.push_back({.name = name,
                         .summary = summary,
                         .inputs = {{"input"}},
                         .attributes = {{"axis", 0}, {"ranks", 1}},
                         .type_rule = ExchangeType,
                         .shape_rule = std::move(shape_rule),
                         .reference = prepare,
                         .is_internal = true});
}

}  // namespace
}  // namespace collectives

void DefineCollectives(Definitions& definitions) {
  using namespace collectives;
  const auto define = [&](Kind kind, const char* summary, Attributes attributes,
                          Definition::Rule shape_rule) {
    attributes.Set({"checked", true});
    definitions.push_back(
        {.name =
             std::ranges::find(kOperators, kind, [](const auto& op) { return op.second; })->first,
         .summary = summary,
         .inputs = {{"input"}},
         .attributes = std::move(attributes),
         .type_rule = ExchangeType,
         .shape_rule = std::move(shape_rule),
         .reference = std::bind_front(PrepareForAnyStrides, kind),
         .is_internal = true,
         .has_effects = true,
         .is_collective = true});
  };
  const Attributes pair = {{"source", 0}, {"destination", 0}};
  define(Kind::kAllReduce, R"(The "sum", "product", "max", "min" or "mean" of all ranks' inputs.)",
         {{"reduction", "sum"}}, KeptShape);
  define(Kind::kAllGather, "All ranks' inputs, along a new first axis.", {{"ranks", 1}},
         GatheredShape);
  define(Kind::kReduceScatter, "This rank's row of what all_reduce would give.",
         {{"reduction", "sum"}, {"ranks", 1}}, ScatteredShape);
  define(Kind::kBroadcast, "The input of the rank root.", {{"root", 0}}, KeptShape);
  define(Kind::kSend, "The input, which the rank source also sends to destination.", pair,
         KeptShape);
  define(Kind::kReceive, "On the rank destination, what source sends. Elsewhere, the input.", pair,
         KeptShape);
  DefineMarker(definitions, "own_part",
               "This rank's equal part along an axis. If that is shorter than ranks, neighbours "
               "share an index.",
               OwnPartShape);
  DefineMarker(definitions, "join_parts", "All ranks' parts, joined along an axis.", JoinedShape);
}

std::vector<Kernel> CollectiveKernels() {
  const auto supports = [](const Signature& /*signature*/) {
    return Support{.inputs = {Access::kDense}, .outputs = {Access::kDense}};
  };
  std::vector<Kernel> kernels;
  for (int device = 0; device < static_cast<int>(Device::Type::kCount); ++device) {
    for (const auto& [name, kind] : collectives::kOperators) {
      kernels.push_back({name, static_cast<Device::Type>(device), "group", supports,
                         std::bind_front(collectives::PrepareExchange, kind)});
    }
  }
  return kernels;
}

}  // namespace infini::ops
