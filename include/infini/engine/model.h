#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "infini/export.h"
#include "infini/ops/precision.h"
#include "infini/ops/text.h"
#include "infini/rt.h"

namespace infini {

namespace engine {
class ModelBuilder;
}

using ops::Precision;

enum class Weights {
  kExact,  // 16-bit weights where that changes no value.
  // Weight-only quantisation of large matmul weights, in blocks of 32. It changes the results.
  kInt8,
  kInt4,
};

struct LoadOptions {
  std::string device = "cpu";
  // CPU threads per run. Empty means every core that the process may use.
  std::optional<int> threads = {};
  // Off, nodes are neither fused nor rewritten. Constants are folded either way.
  bool optimize = true;
  // Off, an operator that the device lacks is an error instead of a step on the CPU.
  bool fallback = true;
  // Gets one line if some steps fall back to the CPU. Without it, that goes to standard error.
  std::function<void(const std::string&)> warn = {};
  // On, every step runs on the CPU's plain reference kernels, which are slow and compute in 64
  // bits.
  bool reference_kernels = false;
  // On, RunOptions::on_value can see the values between the steps.
  bool show_values = false;
  // On, a GPU may round the inputs of a float32 GEMM to TensorFloat-32, for speed.
  bool tf32 = false;
  // On, the steps for shapes that come again are replayed as graphs, if the device has those.
  bool capture_graphs = true;
  // Kernels of this index are tried first, such as those of ops::kTorchImplementation.
  std::optional<std::size_t> preferred_implementation = {};
  Weights weights = Weights::kExact;
  // These outputs are cut to the last index of their second axis from the end, and the rest is not
  // computed where that can be helped. It suits a language model's logits.
  std::vector<std::string> last_position = {};
  // Called between a load's nodes and weights. An exception from it ends the load, and reaches the
  // caller.
  std::function<void()> check_interrupt = {};
  // How far the factors of float32 products may be rounded, on any device.
  Precision precision = Precision::kHighest;
  // Told how far each phase of a load is: "importing", "optimising" and "compiling". `total` is 0
  // where it is not known.
  std::function<void(std::string_view phase, std::size_t done, std::size_t total)> on_progress = {};
  // The model is split over its ranks. All of them load it, and run it on the same inputs.
  rt::Group* group = nullptr;

  // From text, for front ends: "device", "threads", "precision", "weights" ("exact", "int8" or
  // "int4"), "last_position", which adds an output, and as "0" or "1": "optimize", "fallback" and
  // "capture_graphs". Throws Error for another name, or a bad value.
  INFINI_API void Set(std::string_view name, std::string_view value);
};

// An input or output of a model.
struct INFINI_API TensorSpec {
  struct Axis {
    std::optional<std::int64_t> size;  // Empty if dynamic.
    std::string name;                  // The file's name for a dynamic axis, if it gives one.
  };

  std::string name;
  rt::DataType dtype;
  std::optional<std::vector<Axis>> shape;  // Empty if even the rank is open.
  // The type and the shape are then those of its tensors.
  bool is_sequence = false;
  // It may have no value.
  bool is_optional = false;
  // For an output that the file declares as a sequence of maps, as ZipMap gives. It is a matrix
  // with a row for each map, and these are the keys of its columns.
  std::vector<std::variant<std::int64_t, std::string>> map_keys = {};
  // For an input that is a map, whose values have the type `dtype`. It is passed as a sequence of
  // two lists: the keys, and the values.
  std::optional<rt::DataType> key_type = {};

  // "float32[batch, 3, 224, 224]"
  std::string TypeText() const;
};

// What a model's file says of itself. None of it is checked.
struct Metadata {
  std::string producer_name;
  std::string domain;
  std::int64_t version = 0;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  std::map<std::string, std::string> properties;
  // In the file's order, with those that are optional or have a default.
  std::vector<std::string> input_names;
  // One per output. Model::outputs() has what follows from the nodes.
  std::vector<std::optional<std::vector<TensorSpec::Axis>>> output_shapes;
};

// A file as it was when a model was loaded from it. A write changes `changed_ns`, which, unlike
// `modified_ns`, no program can set back.
struct FileStamp {
  std::filesystem::path path;  // Absolute.
  std::uint64_t size = 0;
  std::uint64_t inode = 0;
  std::int64_t modified_ns = 0;
  std::int64_t changed_ns = 0;

  bool operator==(const FileStamp& other) const {
    return path == other.path && size == other.size && inode == other.inode &&
           modified_ns == other.modified_ns && changed_ns == other.changed_ns;
  }
};

// How many graphs a model has captured on its device, and how many of those it still holds.
struct GraphCounts {
  std::size_t captured = 0;
  std::size_t held = 0;
};

// A result: dense, row-major, in memory that belongs to the caller.
struct Output {
  enum class Kind { kTensor, kSequence, kNoValue };

  std::string name;
  rt::TensorView tensor;  // It has no elements unless the kind is kTensor.
  rt::Buffer storage;     // Empty if the caller has supplied the memory.
  Kind kind = Kind::kTensor;
  std::vector<Output> elements = {};                        // Of a sequence.
  std::shared_ptr<const ops::StringPool> string_pool = {};  // Owns the strings, if it has any.

  // Copies of its strings, in row-major order. Throws Error if it holds numbers.
  INFINI_API std::vector<std::string> strings() const;

  template <typename T>
  const T* data() const {
    return static_cast<const T*>(tensor.data());
  }
};

struct RunOptions {
  // Called before each step. An exception from it ends the run, and reaches the caller.
  std::function<void()> check_interrupt = {};
  // Gets each value of the main graph that the steps compute, and the nodes that its step covers,
  // if the model was loaded with show_values. Strings are left out, as is what fusion hides.
  std::function<void(Output value, const std::string& nodes)> on_value = {};
  // On, outputs are in the memory of the model's device, except for sequences and optionals.
  bool keep_on_device = false;
  // The caller's stream on that device; null is the default one. Inputs on the device are read
  // after its work so far. Outputs that are kept there are released behind its work, so it must
  // outlive them. Either way, the outputs are complete when the run returns.
  void* stream = nullptr;
  // Only these outputs are computed and returned, in this order. Empty means all.
  std::vector<std::string> outputs = {};
  // By output: dense memory of its type and shape, on the host or the model's device, that the run
  // fills. One that overlaps an input is written last, and only by a run that succeeds.
  std::map<std::string, rt::TensorView> output_buffers = {};
  // Gives such memory on the host, for each other numeric tensor among the outputs, once its shape
  // is known. It gets the output's position in Model::outputs().
  std::function<void*(std::size_t output, const std::vector<std::int64_t>& shape)> allocate_output =
      {};
};

struct StepInfo {
  std::string op;
  // A kernel's name, or how the step does without one: "view", "in place", "transfer",
  // "control" for a control-flow operator, "text" for one that reads strings, or "shape" for
  // arithmetic that is done once per set of input shapes.
  std::string kernel;
  std::string device;
  // The graph's nodes that the step covers, as "Conv conv1". Empty for a copy that the plan added.
  std::vector<std::string> nodes;
  // Why it is not on the chosen device, or not on a tuned kernel. Empty if it is.
  std::string fallback;
  // Only from a run.
  std::string result = {};
  double milliseconds = 0;
  double start_milliseconds = 0;  // Since the start of the run.
  double operations = 0;  // Multiplications and additions; 0 for a step that mostly moves memory.
};

// A loaded model. It no longer needs its files. Copies share it, any number of threads may use it
// at once, and every failure is an Error that leaves it usable.
class INFINI_API Model {
 public:
  // Tensors of any strides, by name, on the host or the model's device. They are only read.
  using Inputs = std::map<std::string, rt::TensorView>;
  using Sequences = std::map<std::string, std::vector<rt::TensorView>>;

  explicit Model(const std::filesystem::path& path, const LoadOptions& options = {});
  // From a serialised ModelProto, which cannot have external data.
  static Model FromBytes(std::string_view bytes, const LoadOptions& options = {});

  const std::vector<TensorSpec>& inputs() const;
  // Inputs that a run may leave out: those with a default in the file, and those of optional type.
  const std::vector<TensorSpec>& optional_inputs() const;
  const std::vector<TensorSpec>& outputs() const;
  rt::Device device() const;
  int threads() const;
  // Whether LoadOptions::group has made it one rank's part, whose runs all ranks compare.
  bool is_split() const;
  const Metadata& metadata() const;
  // The model's file, then those of the external data that it uses. Empty if it has no file.
  const std::vector<FileStamp>& files() const;

  using Shape = std::vector<std::int64_t>;
  // The shape of each output for inputs of these shapes, without a run. It is empty where it
  // depends on data, or on a branch or a loop, and for what is not a plain tensor.
  std::vector<std::optional<Shape>> OutputShapes(const std::map<std::string, Shape>& inputs) const;

  // Throws what a run would for inputs that are missing, unknown, or not as the model declares.
  void CheckInputs(const Inputs& inputs, const Sequences& sequences = {}) const;

  // The outputs, in the graph's order or that of RunOptions::outputs.
  std::vector<Output> Run(const Inputs& inputs) const;
  std::vector<Output> Run(const Inputs& inputs, const Sequences& sequences,
                          const RunOptions& options = {}) const;

  // Frees the memory and the graphs that are kept for later runs.
  void ReleaseWorkingMemory() const;
  GraphCounts graph_counts() const;

  // The steps as settled at load.
  std::vector<StepInfo> Steps() const;
  // Runs the model, and gives what ran for these shapes, with copies and transfers.
  std::vector<StepInfo> Steps(const Inputs& inputs) const;
  std::vector<StepInfo> Steps(const Inputs& inputs, const Sequences& sequences,
                              const RunOptions& options = {}) const;

  // The same two, as a table.
  std::string Explain() const;
  std::string Explain(const Inputs& inputs) const;
  std::string Explain(const Inputs& inputs, const Sequences& sequences,
                      const RunOptions& options = {}) const;

 private:
  friend class State;
  friend class engine::ModelBuilder;
  struct Loaded;

  explicit Model(std::shared_ptr<const Loaded> loaded) : loaded_(std::move(loaded)) {}

  std::shared_ptr<const Loaded> loaded_;
};

}  // namespace infini
