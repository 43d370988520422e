// A model's inputs and outputs, and the checks on what a caller passes.
#pragma once

#include <string>
#include <vector>

#include "engine/plan/datum.h"
#include "infini/engine/model.h"

namespace infini::engine {

struct Interface {
  // The graph's inputs are the required ones, then the optional ones.
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> optional_inputs;
  std::vector<Datum> defaults;  // One per optional input.
  std::vector<TensorSpec> outputs;
  Metadata metadata;
  std::vector<FileStamp> files;
  std::shared_ptr<const ops::StringPool> strings;  // Of the constants. Null if no value has any.
  // Whether Bind refuses inputs whose axes of one name differ.
  bool enforces_axis_names = false;
  // It came with collective operators.
  bool has_collectives = false;
  // Of the whole model, if it has been split over ranks.
  std::optional<uint64_t> split_digest;

  // Positions among the graph's. They throw Error, with the names that there are.
  size_t FindInput(const std::string& name) const;
  size_t FindOutput(const std::string& name) const;
  const TensorSpec& InputAt(size_t index) const {
    return index < inputs.size() ? inputs[index] : optional_inputs[index - inputs.size()];
  }

  // The graph's inputs in order. Throws Error for a missing, unknown or misshapen one.
  // Plain tensors may be on `device`, which is the model's.
  std::vector<Datum> Bind(const Model::Inputs& tensors, const Model::Sequences& sequences,
                          rt::Device device) const;
  // The same for tensors of these shapes, whose memory must not be read.
  std::vector<std::optional<Binding>> BindShapes(
      const std::map<std::string, Model::Shape>& shapes) const;

  // Files often give one name to axes that may differ, so theirs are not enforced. But after
  // a failure, a difference is the likely cause: this describes it, or is empty.
  std::string DescribeUnequalAxes(const Model::Inputs& given) const;
};

}  // namespace infini::engine
