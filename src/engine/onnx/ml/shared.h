// What the lowerings of ai.onnx.ml share.
#pragma once

#include "engine/onnx/lowering.h"

namespace infini::engine::onnx::ml {

// The attribute as a list of this type. It must not be empty.
Term FloatList(OnnxNode& node, std::string_view name, DataType dtype = DataType::kFloat32);
// From the attribute, or from its twin for tensors, which may hold float64.
std::vector<double> Reals(OnnxNode& node, const std::string& name);
// A constant list, from whichever of the two attributes is not empty.
Term Categories(OnnxNode& node, const std::string& integers, const std::string& strings);

// Input 0 as [rows, features]. A list is one row.
Term Rows(OnnxNode& node);

// By one of ONNX's names for a post-transform, along the last axis.
Term Transformed(Term scores, std::string_view transform);
std::string_view TransformOf(OnnxNode& node);
// The classifier's labels, which are strings or the integers of this name.
Term Labels(OnnxNode& node, const char* name);
// The label of each row's highest score, or of the first among equals.
Term BestLabel(Term labels, Term scores);
// From one margin in favour of the second class to a score for each.
inline Term BothClasses(Term margin) { return Concat({margin.Apply("neg"), margin}, 1); }

void AddCategoryLowerings(Lowerings& lowerings);
void AddFeatureLowerings(Lowerings& lowerings);
void AddLinearLowerings(Lowerings& lowerings);
void AddTreeLowerings(Lowerings& lowerings);

}  // namespace infini::engine::onnx::ml
