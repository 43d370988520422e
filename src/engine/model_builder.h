// The one way to make a Model. The ONNX importer and the public GraphBuilder are its clients: they
// declare inputs, write nodes as expressions over Term, and name the outputs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/bridge/runtime.h"
#include "engine/graph/term.h"
#include "engine/interface.h"

namespace infini::engine {

// For a tensor's dynamic axes, one per axis. A list of another length names none.
using AxisNames = std::vector<std::string>;

TensorSpec SpecOf(std::string name, const ValueType& type, const AxisNames& axis_names);

class ModelBuilder {
 public:
  // Throws Error for bad options, or if their device is absent.
  explicit ModelBuilder(LoadOptions options);

  const LoadOptions& options() const { return options_; }
  Graph& graph() { return graph_; }
  Metadata& metadata() { return interface_.metadata; }
  void set_files(std::vector<FileStamp> files) { interface_.files = std::move(files); }

  Term AddInput(std::string name, const ValueType& type, const AxisNames& axis_names);
  // Gives the list of its values, which has `map_keys`.
  Term AddMapInput(std::string name, DataType key_type, DataType value_type);
  // One that a run may leave out. These come after all other inputs.
  Term AddOptionalInput(std::string name, const ValueType& type, const AxisNames& axis_names,
                        Datum default_value);
  // Has each run check that the inputs' axes of one name are equal, so they may share a symbol.
  void EnforceAxisNames() { interface_.enforces_axis_names = true; }

  // Outputs come after all nodes.
  void AddOutput(std::string name, Term value, const AxisNames& axis_names);

  // Runs the passes, and compiles. The builder is then of no further use, even after an Error.
  Model Finish();

 private:
  // Checks the option last_position, cuts its outputs in the interface, and gives their indices.
  std::vector<size_t> DeclareLastPositions();
  Model Compiled();

  LoadOptions options_;
  InfiniOpsRuntime runtime_;
  Graph graph_;
  Interface interface_;
  std::string exchanges_;  // That splitting has added.
};

// Calls `work`. What would be a bad argument in an eager call is, there, a fault of the model.
template <typename Work>
auto BlamingTheModel(const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (error.category() != Error::Category::kInput) throw;
    throw Error(error.what(), Error::Kind::kModel);
  }
}

}  // namespace infini::engine
