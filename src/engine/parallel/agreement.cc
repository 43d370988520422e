#include "engine/parallel/agreement.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "base/digest.h"
#include "base/format.h"

namespace infini::engine {
namespace {

void AddElements(Digest& digest, const rt::TensorView& tensor) {
  if (!tensor.device().is_cpu() || tensor.numel() == 0 || tensor.data() == nullptr) return;
  const bool is_dense = ops::Layout::Of(tensor).Satisfies(ops::Access::kDense);
  const Array dense = is_dense ? Array{{}, tensor} : Array::CopyOf(tensor);
  if (tensor.dtype() != DataType::kString) {
    digest.Add({static_cast<const char*>(dense.view.data()),
                ops::ByteSize(tensor.numel(), tensor.dtype())});
    return;
  }
  for (const ops::String text :
       std::span(static_cast<const ops::String*>(dense.view.data()), tensor.numel())) {
    digest.Add(ops::TextOf(text));
  }
}

void AddSample(Digest& digest, const ConstantTensor& constant) {
  constexpr int64_t kMostWhole = 1 << 16;
  constexpr int64_t kRuns = 32;
  constexpr int64_t kRunLength = 64;
  digest.Add(Format("{}{}", NameOf(constant.dtype()), ListText(constant.shape())));
  if (constant.count() <= kMostWhole) return AddElements(digest, constant.Read().view);
  const ops::Span span({constant.dtype(), constant.layout()});
  const auto element = static_cast<int64_t>(SizeOf(constant.dtype()));
  const int64_t stored = static_cast<int64_t>(span.bytes) / element;
  const int64_t length = std::min(kRunLength, stored);
  for (int64_t run = 0; run < kRuns; ++run) {
    const int64_t offset = span.begin / element + (stored - length) * run / (kRuns - 1);
    AddElements(digest, constant.Viewed(ops::Layout::Dense({length}), offset).Read().view);
  }
}

void AddAttribute(Digest& digest, const ops::Attribute& attribute) {
  std::visit(
      [&]<typename T>(const T& value) {
        if constexpr (std::is_arithmetic_v<T>) {
          digest.Add(std::bit_cast<uint64_t>(value));
        } else if constexpr (!std::is_same_v<T, ops::SharedProgram>) {
          digest.Add(
              {reinterpret_cast<const char*>(value.data()), value.size() * sizeof(value[0])});
        }
      },
      attribute.value);
}

}  // namespace

uint64_t DigestOf(Graph& graph) {
  Digest digest;
  std::unordered_map<const Value*, uint64_t> numbers;
  const auto add = [&](const Value* value) {
    const auto [entry, is_new] = numbers.try_emplace(value, numbers.size());
    digest.Add(entry->second);
    if (is_new && value != nullptr && value->constant) AddSample(digest, *value->constant);
  };
  ForEachGraph(graph, [&](Graph& each) {
    std::ranges::for_each(each.inputs(), add);
    for (const Node& node : each.nodes()) {
      digest.Add(node.control ? NameOf(*node.control) : std::string_view(node.op->name));
      for (const ops::Attribute& attribute : node.attributes) {
        AddAttribute(digest, attribute);
      }
      std::ranges::for_each(node.inputs, add);
      std::ranges::for_each(node.outputs, add);
    }
    std::ranges::for_each(each.outputs(), add);
  });
  return digest.value();
}

bool HasCollectives(Graph& graph) {
  bool has_any = false;
  ForEachGraph(graph, [&](Graph& each) {
    has_any = has_any || std::ranges::any_of(each.nodes(), [](const Node& node) {
                return node.op != nullptr && node.op->is_collective;
              });
  });
  return has_any;
}

std::string DescribeExchanges(Graph& graph) {
  std::string lines;
  ForEachGraph(graph, [&](Graph& each) {
    for (const Node& node : each.nodes()) {
      if (node.op != nullptr && node.op->is_collective)
        lines += Format("{} for {}\n", node.op->name, Describe(node.origins));
    }
  });
  return lines;
}

std::string DescribeLoad(uint64_t model, const LoadOptions& options, rt::Device device) {
  constexpr std::array kPrecisions = {"highest", "high", "medium"};
  constexpr std::array kWeights = {"exact", "int8", "int4"};
  const std::string name = device.ToString();
  return Format(
      "the device {}\nprecision={}\nweights={}\noptimize={}\ntf32={}\nreference_kernels={}\n"
      "prefer={}\nlast_position=[{}]\nthe model of the digest {:016x}",
      name.substr(0, name.find(':')), kPrecisions.at(static_cast<size_t>(options.precision)),
      kWeights.at(static_cast<size_t>(options.weights)), options.optimize, options.tf32,
      options.reference_kernels, options.preferred_implementation.value_or(0),
      Join(options.last_position, std::identity{}), model);
}

std::string DescribeRun(uint64_t model, const Model::Inputs& inputs,
                        const Model::Sequences& sequences) {
  std::string shapes = Format("a run of the model of the digest {:016x}\n", model);
  std::string values;
  const auto describe = [&](const std::string& name, const rt::TensorView& tensor) {
    Digest digest;
    AddElements(digest, tensor);
    shapes +=
        Format("input \"{}\" as {}{}\n", name, NameOf(tensor.dtype()), ListText(tensor.shape()));
    values += Format("values of the digest {:016x} in input \"{}\"\n", digest.value(), name);
  };
  for (const auto& [name, tensor] : inputs) {
    describe(name, tensor);
  }
  for (const auto& [name, elements] : sequences) {
    for (const rt::TensorView& tensor : elements) {
      describe(name, tensor);
    }
  }
  return shapes + values;
}

}  // namespace infini::engine
