// Makes a Model from calls, with no file. It is experimental: this API, and the names of the core
// operators that infini::ops does not list, may change in any release.
//
//   GraphBuilder graph;
//   const GraphValue x = graph.Input("x", rt::DataType::kFloat32, {"batch", 4});
//   const GraphValue y = graph.Apply("relu", {MatMul(x, graph.Constant(weight)) + 1});
//   const Model model = graph.Build({{"y", y}});
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "infini/engine/model.h"
#include "infini/ops/attributes.h"

namespace infini {

class GraphBuilder;
class GraphOperand;

namespace engine {
class GraphDraft;
struct Value;
}  // namespace engine

// The size of an input's axis: a number, a name, or std::nullopt for a dynamic one with no name.
// Axes of one name must be equal in every run.
struct GraphAxis : TensorSpec::Axis {
  template <typename Integer, typename = std::enable_if_t<std::is_integral_v<Integer>>>
  GraphAxis(Integer size) : Axis{static_cast<std::int64_t>(size), ""} {}
  GraphAxis(std::string name) : Axis{std::nullopt, std::move(name)} {}
  GraphAxis(const char* name) : GraphAxis(std::string(name)) {}
  GraphAxis(std::nullopt_t) : Axis{} {}
};

// A tensor of a graph: an input, a constant or an operator's result. Copies are the same tensor.
class INFINI_API GraphValue {
 public:
  GraphValue(const GraphValue&) = default;
  GraphValue& operator=(const GraphValue&) = default;

  // The type, and the shape as far as it is known. Only an input has a name.
  const TensorSpec& spec() const { return spec_; }
  GraphBuilder builder() const;

  // The size of an axis, as an int64 tensor of shape [1]. A negative axis counts from the end.
  GraphValue Size(std::int64_t axis) const;
  // The shape is as for GraphBuilder::List. One size may be -1, and 0 means 0.
  GraphValue Reshape(const std::vector<GraphOperand>& shape) const;
  GraphValue Transpose(const ops::Ints& permutation) const;
  GraphValue Cast(rt::DataType to) const;

 private:
  friend class engine::GraphDraft;

  GraphValue(std::shared_ptr<engine::GraphDraft> draft, engine::Value* value, TensorSpec spec)
      : draft_(std::move(draft)), value_(value), spec_(std::move(spec)) {}

  std::shared_ptr<engine::GraphDraft> draft_;
  engine::Value* value_;
  TensorSpec spec_;
};

// An input of an operator: a value, a number, or std::nullopt for an optional one that is omitted.
// A number is an int64 where sizes or axes are expected. Elsewhere it takes the type of the last
// value among the operator's data inputs, and must fit it.
class GraphOperand {
 public:
  using Content = std::variant<std::nullopt_t, GraphValue, std::int64_t, double>;

  GraphOperand(std::nullopt_t none) : content_(none) {}
  GraphOperand(const GraphValue& value) : content_(value) {}
  template <typename Number, typename = std::enable_if_t<std::is_arithmetic_v<Number>>>
  GraphOperand(Number number)
      : content_(static_cast<std::conditional_t<std::is_integral_v<Number>, std::int64_t, double>>(
            number)) {}

  const Content& content() const { return content_; }
  const GraphValue* value() const { return std::get_if<GraphValue>(&content_); }

 private:
  Content content_;
};

// An ONNX node without its inputs. It cannot hold a graph.
struct OnnxOperator {
  using Attribute = std::variant<std::int64_t, float, std::string, std::vector<std::int64_t>,
                                 std::vector<float>, std::vector<std::string>, rt::TensorView>;

  std::string type;
  std::int64_t opset;  // Of the standard domain.
  std::map<std::string, Attribute> attributes = {};
  std::string domain = {};
  std::string name = {};  // For errors and steps.
  std::vector<bool> wanted_outputs = {true};
};

// From its number in ONNX's TensorProto.DataType. Throws Error for one that the stack lacks.
INFINI_API rt::DataType DataTypeFromOnnx(std::int64_t number);

// Each call checks types and shapes at once. After its Error the graph is as it was. Copies share
// the graph, which serves one call at a time.
class INFINI_API GraphBuilder {
 public:
  using Outputs = std::vector<std::pair<std::string, GraphValue>>;

  // The options come first, since constants are folded as the nodes are added.
  explicit GraphBuilder(const LoadOptions& options = {});
  GraphBuilder(const GraphBuilder&) = default;
  GraphBuilder& operator=(const GraphBuilder&) = default;

  GraphValue Input(const std::string& name, rt::DataType dtype,
                   const std::vector<GraphAxis>& shape);
  GraphValue InputOfAnyRank(const std::string& name, rt::DataType dtype);
  // A copy of a host tensor of any strides.
  GraphValue Constant(const rt::TensorView& tensor);
  // A dense little-endian tensor in a file. It is read only when it is needed, at the latest by
  // Build, so a model's weights are never all in memory twice.
  GraphValue ConstantInFile(const std::filesystem::path& path, std::uint64_t offset,
                            rt::DataType dtype, const std::vector<std::int64_t>& shape);
  // Whole numbers and integer values, such as sizes, joined into one int64 tensor of one axis.
  GraphValue List(const std::vector<GraphOperand>& parts);

  // Adds a core operator, one of ops::ListOperators(), and gives all its outputs.
  std::vector<GraphValue> ApplyForAll(std::string_view op, const std::vector<GraphOperand>& inputs,
                                      const ops::Attributes& attributes = {});
  // The same, for the first output.
  GraphValue Apply(std::string_view op, const std::vector<GraphOperand>& inputs,
                   const ops::Attributes& attributes = {}) {
    return ApplyForAll(op, inputs, attributes).front();
  }

  // Adds a node as the importer would, and gives the outputs that are wanted. Each input is a
  // value, or omitted.
  std::vector<GraphValue> ApplyOnnx(const OnnxOperator& op,
                                    const std::vector<GraphOperand>& inputs);

  // Optimises and compiles what the outputs need. The model takes over the graph, so that each
  // weight can be freed once it is packed, and any later call is an Error.
  Model Build(const Outputs& outputs);

 private:
  friend class GraphValue;

  explicit GraphBuilder(std::shared_ptr<engine::GraphDraft> draft) : draft_(std::move(draft)) {}

  std::shared_ptr<engine::GraphDraft> draft_;
};

// These broadcast as NumPy does. One side may be a number.
INFINI_API GraphValue operator+(const GraphOperand& a, const GraphOperand& b);
INFINI_API GraphValue operator-(const GraphOperand& a, const GraphOperand& b);
INFINI_API GraphValue operator*(const GraphOperand& a, const GraphOperand& b);
INFINI_API GraphValue operator/(const GraphOperand& a, const GraphOperand& b);
INFINI_API GraphValue operator<(const GraphOperand& a, const GraphOperand& b);
INFINI_API GraphValue operator<=(const GraphOperand& a, const GraphOperand& b);
INFINI_API GraphValue operator>(const GraphOperand& a, const GraphOperand& b);
INFINI_API GraphValue operator>=(const GraphOperand& a, const GraphOperand& b);
INFINI_API GraphValue operator-(const GraphValue& value);
INFINI_API GraphValue MatMul(const GraphValue& a, const GraphValue& b);

}  // namespace infini
