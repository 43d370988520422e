// ONNX Runtime's tensors and attributes, as the engine takes them.
#pragma once

#include <deque>
#include <optional>

#include "infini/engine.h"
#include "provider/ort.h"

namespace infini::provider {

// Throws Error unless it is a tensor of a type that the stack has.
rt::DataType TypeOf(Ort::ConstValueInfo value);
// Whether tensors of its type can pass between the two engines as they lie in memory.
bool CanBeShared(Ort::ConstValueInfo value);
// For one that can.
rt::TensorView ViewOf(Ort::ConstValue tensor);

// ONNX Runtime checks only what the caller passes. Other sizes are hints, which may be stale, and
// what a loop carries may change its shape.
enum class Origin { kCaller, kCarried, kOther };

// Both throw Error for a value that the builder cannot take.
GraphValue AddInput(GraphBuilder& builder, Ort::ConstValueInfo value, Origin origin);
GraphValue AddConstant(GraphBuilder& builder, Ort::ConstValueInfo initializer);

// `tensors` keeps the attributes' tensors alive. Throws Error for a node that holds a graph.
OnnxOperator OperatorOf(Ort::ConstNode node, int64_t opset, std::deque<Ort::Value>& tensors);

}  // namespace infini::provider
