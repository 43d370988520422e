#include "infini/engine/graph_builder.h"

#include <algorithm>
#include <map>
#include <set>

#include "engine/exclusive_use.h"
#include "engine/graph_operands.h"
#include "engine/loaded.h"
#include "engine/model_builder.h"
#include "engine/onnx/input_file.h"
#include "engine/onnx/single_node.h"
#include "engine/onnx/tensor_reader.h"

namespace infini {
namespace engine {

// What a GraphBuilder and its values share. It guards the ModelBuilder against its users, whose
// values may belong to another graph, or outlive this one.
class GraphDraft : public std::enable_shared_from_this<GraphDraft> {
 public:
  using Terms = std::vector<Term>;

  explicit GraphDraft(const LoadOptions& options)
      : builder_(std::make_unique<ModelBuilder>(options)) {
    builder_->EnforceAxisNames();
  }

  // Calls `write(graph, terms)`, which adds nodes and gives the results. `terms` has an entry per
  // operand, which is null unless that is a value. Errors and steps name the call `op`.
  template <typename Write>
  std::vector<GraphValue> Call(std::string_view op, const std::vector<GraphOperand>& operands,
                               const Write& write) {
    return Guarded([&] { return Format("{}({})", op, DescribeOperands(operands)); },
                   [&] {
                     Terms terms;
                     for (const GraphOperand& operand : operands) {
                       terms.push_back(operand.value() ? TermOf(*operand.value()) : Term());
                     }
                     Graph& graph = builder_->graph();
                     graph.InsertBefore(graph.nodes().end(),
                                        {{std::string(op), Format("#{}", call_count_)}});
                     std::vector<GraphValue> results;
                     for (const Term result : write(graph, terms)) {
                       results.push_back(Wrap(result));
                     }
                     ++call_count_;
                     return results;
                   });
  }

  GraphValue Input(const std::string& name, DataType dtype,
                   const std::optional<std::vector<GraphAxis>>& shape) {
    const auto add = [&] {
      std::vector<std::string>& names = builder_->metadata().input_names;
      if (name.empty() || std::ranges::count(names, name) > 0) Fail("it needs a name of its own");
      if (shape && shape->size() > ops::kMaxRank) {
        Fail(Error::Kind::kNotSupported, "its rank is above the limit of {}", ops::kMaxRank);
      }
      NameOf(dtype);  // Refuses an unknown one.
      ValueType type{{dtype}};
      if (shape) {
        std::ranges::transform(*shape, std::back_inserter(type.info.shape.emplace()),
                               [&](const GraphAxis& axis) { return DimOf(axis); });
      }
      const Term input = builder_->AddInput(name, type, AxisNamesOf(type));
      names.push_back(name);
      return Wrap(input, name);
    };
    return Guarded([&] { return Format("input \"{}\"", name); }, add);
  }

  GraphValue Constant(const rt::TensorView& tensor) {
    const auto add = [&] {
      Array copy = CopyForConstant(tensor);
      Graph& graph = builder_->graph();
      graph.budget().EarnForDataFile(copy.storage.size());
      graph.budget().EarnForElements(static_cast<int64_t>(copy.view.numel()));
      return Wrap(graph.Constant(std::move(copy)));
    };
    return Guarded([] { return "constant"; }, add);
  }

  GraphValue ConstantInFile(const std::filesystem::path& path, uint64_t offset, DataType dtype,
                            const ops::Sizes& shape) {
    const auto describe = [path] { return Format("file \"{}\"", path.string()); };
    const auto add = [&] {
      if (dtype == DataType::kString || shape.size() > ops::kMaxRank ||
          std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
        Fail("it cannot hold a tensor of {}{}", NameOf(dtype), ListText(shape));
      }
      std::shared_ptr<const onnx::InputFile>& file = files_[path];
      if (!file) file = std::make_shared<onnx::InputFile>(path, [] {});
      const int64_t count = ops::Layout::Dense(shape).count();
      const size_t bytes = ops::ByteSize(count, dtype);
      if (offset > file->size() || bytes > file->size() - offset)
        Fail("it has {} bytes, but {} are needed at offset {}", file->size(), bytes, offset);
      Graph& graph = builder_->graph();
      graph.budget().EarnForDataFile(bytes);
      graph.budget().EarnForElements(count);
      const auto read = [describe, file, offset](size_t skip, std::span<char> target) {
        WithContext(describe, [&] { file->ReadUnchanged(offset + skip, target); });
      };
      return Wrap(graph.Constant(ConstantTensor(dtype, shape, read)));
    };
    return Guarded(describe, add);
  }

  Model Build(const GraphBuilder::Outputs& outputs) {
    const auto build = [&] {
      CheckOutputs(outputs);
      const std::unique_ptr<ModelBuilder> builder = std::move(builder_);
      files_.clear();
      for (const auto& [name, value] : outputs) {
        if (value.value_->name.empty()) value.value_->name = name;
        builder->AddOutput(name, value.value_, AxisNamesOf(*value.value_));
        builder->metadata().output_shapes.push_back(value.spec().shape);
      }
      return builder->Finish();
    };
    return Guarded([] { return "cannot build the model"; }, build);
  }

 private:
  // The budget grows with the size of a model's file. A call counts as a node of this size does.
  static constexpr size_t kFileBytesPerCall = 64;

  template <typename Describe, typename Work>
  std::invoke_result_t<Work> Guarded(const Describe& describe, const Work& work) {
    const ExclusiveUse use(is_in_use_, "graph");
    return WithContext(describe, [&] {
      if (!builder_) Fail("the graph has been built already; start a new one");
      builder_->graph().budget().EarnForModelFile(kFileBytesPerCall);
      return ReportingOutOfMemory(work);
    });
  }

  Term TermOf(const GraphValue& value) const {
    if (value.draft_.get() != this) Fail("a value belongs to another graph");
    return value.value_;
  }

  GraphValue Wrap(Term term, std::string name = "") {
    return {shared_from_this(), term, SpecOf(std::move(name), *term, AxisNamesOf(*term))};
  }

  Dim DimOf(const GraphAxis& axis) {
    if (axis.size && *axis.size < 0) {
      Fail(Error::Kind::kShape, "a size cannot be {}; give a dynamic axis a name", *axis.size);
    }
    if (axis.size) return *axis.size;
    if (axis.name.empty()) return Dim::Unknown();
    return symbols_.try_emplace(axis.name, Dim::Unknown()).first->second;
  }

  AxisNames AxisNamesOf(const ValueType& type) const {
    AxisNames names;
    for (const Dim& size : type.info.shape.value_or(Dims{})) {
      const auto found =
          std::ranges::find_if(symbols_, [&](const auto& entry) { return entry.second == size; });
      names.push_back(found != symbols_.end() ? found->first : "");
    }
    return names;
  }

  void CheckOutputs(const GraphBuilder::Outputs& outputs) const {
    if (outputs.empty()) Fail("it needs at least one output");
    std::set<std::string> names;
    for (const auto& [name, value] : outputs) {
      if (name.empty() || !names.insert(name).second) {
        Fail("output \"{}\" needs a name of its own", name);
      }
      TermOf(value);
    }
  }

  std::unique_ptr<ModelBuilder> builder_;  // Null once the model has taken the graph.
  std::map<std::string, Dim> symbols_;     // Of the named axes.
  std::map<std::filesystem::path, std::shared_ptr<const onnx::InputFile>> files_;
  size_t call_count_ = 0;
  std::atomic<bool> is_in_use_ = false;
};

}  // namespace engine

namespace {

using Terms = engine::GraphDraft::Terms;

GraphValue ApplyBinary(std::string_view op, const GraphOperand& a, const GraphOperand& b) {
  const GraphValue* value = a.value() != nullptr ? a.value() : b.value();
  if (value == nullptr) Fail(Error::Kind::kArgument, "{}: one side must be a value", op);
  return value->builder().Apply(op, {a, b});
}

const ops::Definition& CoreOperator(std::string_view name) {
  try {
    return ops::FindOperator(name);
  } catch (const Error& error) {
    Fail(Error::Kind::kNotSupported,
         "{}; GraphBuilder.operators() lists the core operators, as ops::ListOperators() does in "
         "C++",
         error.what());
  }
}

}  // namespace

GraphBuilder::GraphBuilder(const LoadOptions& options)
    : draft_(std::make_shared<engine::GraphDraft>(options)) {}

GraphValue GraphBuilder::Input(const std::string& name, rt::DataType dtype,
                               const std::vector<GraphAxis>& shape) {
  return draft_->Input(name, dtype, shape);
}

GraphValue GraphBuilder::InputOfAnyRank(const std::string& name, rt::DataType dtype) {
  return draft_->Input(name, dtype, std::nullopt);
}

GraphValue GraphBuilder::Constant(const rt::TensorView& tensor) { return draft_->Constant(tensor); }

GraphValue GraphBuilder::ConstantInFile(const std::filesystem::path& path, uint64_t offset,
                                        rt::DataType dtype, const std::vector<int64_t>& shape) {
  return draft_->ConstantInFile(path, offset, dtype, ops::Sizes(shape));
}

GraphValue GraphBuilder::List(const std::vector<GraphOperand>& parts) {
  const auto write = [&](engine::Graph& graph, const Terms& terms) {
    return Terms{engine::ListOf(graph, parts, terms)};
  };
  return draft_->Call("list", parts, write).front();
}

std::vector<GraphValue> GraphBuilder::ApplyForAll(std::string_view op,
                                                  const std::vector<GraphOperand>& inputs,
                                                  const ops::Attributes& attributes) {
  return draft_->Call(op, inputs, [&](engine::Graph& graph, const Terms& terms) {
    const ops::Definition& definition = CoreOperator(op);
    const ops::Attributes resolved = engine::AttributesFor(definition, attributes);
    return graph.ApplyForAll(op, engine::InputsFor(graph, definition, inputs, terms), resolved);
  });
}

std::vector<GraphValue> GraphBuilder::ApplyOnnx(const OnnxOperator& op,
                                                const std::vector<GraphOperand>& inputs) {
  return draft_->Call(op.type, inputs, [&](engine::Graph& graph, const Terms& terms) {
    for (const GraphOperand& input : inputs) {
      if (input.value() == nullptr && !std::holds_alternative<std::nullopt_t>(input.content()))
        Fail("an input of an ONNX node cannot be a number; pass a constant");
    }
    if (!op.name.empty()) graph.InsertBefore(graph.nodes().end(), {{op.type, op.name}});
    Terms outputs = engine::onnx::LowerNode(graph, op, terms);
    std::erase_if(outputs, [](engine::Term output) { return output == nullptr; });
    return outputs;
  });
}

rt::DataType DataTypeFromOnnx(int64_t number) { return engine::onnx::ToDataType(number); }

Model GraphBuilder::Build(const Outputs& outputs) { return draft_->Build(outputs); }

GraphBuilder GraphValue::builder() const { return GraphBuilder(draft_); }

GraphValue GraphValue::Size(int64_t axis) const {
  const auto write = [&](engine::Graph&, const Terms& terms) { return Terms{terms[0].Size(axis)}; };
  return draft_->Call("size", {*this}, write).front();
}

GraphValue GraphValue::Reshape(const std::vector<GraphOperand>& shape) const {
  return builder().Apply("reshape", {*this, builder().List(shape)}, {{"allow_zero", true}});
}

GraphValue GraphValue::Transpose(const ops::Ints& permutation) const {
  return builder().Apply("transpose", {*this}, {{"permutation", permutation}});
}

GraphValue GraphValue::Cast(rt::DataType to) const {
  const auto write = [&](engine::Graph&, const Terms& terms) { return Terms{terms[0].Cast(to)}; };
  return draft_->Call("cast", {*this}, write).front();
}

GraphValue operator+(const GraphOperand& a, const GraphOperand& b) {
  return ApplyBinary("add", a, b);
}

GraphValue operator-(const GraphOperand& a, const GraphOperand& b) {
  return ApplyBinary("sub", a, b);
}

GraphValue operator*(const GraphOperand& a, const GraphOperand& b) {
  return ApplyBinary("mul", a, b);
}

GraphValue operator/(const GraphOperand& a, const GraphOperand& b) {
  return ApplyBinary("div", a, b);
}

GraphValue operator<(const GraphOperand& a, const GraphOperand& b) {
  return ApplyBinary("less", a, b);
}

GraphValue operator<=(const GraphOperand& a, const GraphOperand& b) {
  return ApplyBinary("less_equal", a, b);
}

GraphValue operator>(const GraphOperand& a, const GraphOperand& b) { return b < a; }

GraphValue operator>=(const GraphOperand& a, const GraphOperand& b) { return b <= a; }

GraphValue operator-(const GraphValue& value) { return value.builder().Apply("neg", {value}); }

GraphValue MatMul(const GraphValue& a, const GraphValue& b) { return ApplyBinary("matmul", a, b); }

}  // namespace infini
