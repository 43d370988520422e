// Operators as callers see them. Every public definition is a function of its inputs, attributes
// and outputs; a few more, such as gemm, run another operator on views of their arguments.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "infini/export.h"
#include "infini/ops/argument.h"
#include "infini/ops/config.h"
#include "infini/ops/definition.h"

namespace infini::ops {

struct Formal {
  enum class Kind {
    kInput,
    kInputs,
    kOutput,  // A front end that can allocate may leave it out.
    kUpdated,
    kBool,
    kInt,
    kFloat,
    kString,
    kInts,
    kFloats,
  };

  std::string name;
  Kind kind = Kind::kInput;
  // In Python's spelling; empty if the argument is required. None or nullopt selects the default.
  std::string default_text = {};

  bool is_written() const { return kind == Kind::kOutput || kind == Kind::kUpdated; }
};

class Binder;

// One list of parameters. Positional arguments fill it in order, except that a tensor passes over
// settings that have defaults, as in softmax(x, out).
struct Form {
  enum class Style {
    kPlain,
    kInOrder,  // A tensor passes over nothing.
  };

  std::vector<Formal> formals;
  std::function<void(Binder&)> bind;
  Style style = Style::kPlain;
};

struct INFINI_API Function {
  std::string name;
  std::string summary;
  const Definition* op;     // The operator that does the work.
  std::vector<Form> forms;  // A call gets the first that takes its arguments.
  // An implementation index that means the default choice, on a device that has no kernel for it.
  std::optional<std::size_t> default_alias = {};

  // "rms_norm(input, weight=None, eps=1e-06, out)"
  std::string Describe(const Form& form) const;
  // The name of the parameter that one argument fills. Throws Error if no form takes the arguments.
  std::string NameOfArgument(ArgumentList arguments, std::size_t position) const;
};

// Throws Error for an unknown name.
INFINI_API const Function& FindFunction(std::string_view name);
// The same, but first among the compositions that only the C API has.
INFINI_API const Function& FindFunctionForC(std::string_view name);
// The built-in ones by name, then those of modules. These are copies: call what FindFunction gives.
INFINI_API std::vector<Function> ListFunctions();

// A tensor that a call writes.
struct Result {
  std::string name;
  std::optional<std::size_t> argument;  // Its position in the call, unless it was left out.
  Tensor like;                          // Its type, shape and device.
  bool is_updated;                      // It is an input too.
};

class Invocation;

// A function that has checked its arguments and chosen its kernel. It holds no pointer to their
// data, and any number of threads may run it at once.
class INFINI_API PreparedCall {
 public:
  // Each thread keeps its most recent preparations. Throws Error, naming the argument at fault.
  PreparedCall(const Function& function, const Config& config, ArgumentList arguments);

  const std::vector<Result>& results() const;
  // Throws Error if an output was left out.
  std::size_t workspace_size_in_bytes() const;

  const Config& config() const;
  // Bare tensors, put among the settings of the preparation. It borrows from both.
  std::vector<Argument> Complete(ArgumentList arguments) const;

  // The tensors must have the types, shapes and strides of the preparation. Its settings are either
  // all left out, and so kept, or all given anew. If a check fails, nothing has been written.
  void Run(const Handle& handle, ArgumentList arguments) const;

 private:
  std::shared_ptr<const Invocation> invocation_;
};

// Prepares and runs.
INFINI_API void Invoke(const Function& function, const Handle& handle, const Config& config,
                       ArgumentList arguments);

// Drops this thread's preparations of the function, and the workspace that the library keeps.
INFINI_API void ClearCache(const Function& function);

// The kernel that served this thread's last eager call, such as "gemm.avx2", or "cpu:gemm.avx2" if
// it fell back; empty before the first.
INFINI_API std::string_view LastKernel();

}  // namespace infini::ops
