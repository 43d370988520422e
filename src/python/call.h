// One call of an operator from Python.
#pragma once

#include <nanobind/nanobind.h>

#include <list>
#include <optional>
#include <span>
#include <vector>

#include "infini/ops/function.h"
#include "python/gil.h"
#include "python/streams.h"

namespace infini::python {

class Call {
 public:
  // The arguments are in the form of a vectorcall: the last values go with `keywords`, which is a
  // tuple or null. They must outlive the Call.
  Call(const ops::Function& function, PyObject* const* values, size_t positional,
       PyObject* keywords);

  // For these arguments, and for dense outputs where those are left out.
  ops::PreparedCall Prepare();

  // Allocates the outputs that were left out, and returns all outputs. `prepared` may be null.
  nanobind::object Run(const ops::PreparedCall* prepared);

  // A fallback to the CPU gives a warning, unless the caller has asked for it.
  bool expects_fallback() const { return expects_fallback_; }
  void ExpectFallback() { expects_fallback_ = true; }

 private:
  struct Unusable {
    size_t position;
    std::string suffix;  // The index within a list.
    Error error;
  };

  // Whether it was one of the keywords that every operator takes.
  bool ReadOption(std::string_view name, nanobind::handle value);
  void Add(std::string_view name, nanobind::handle value);
  ops::Argument Convert(nanobind::handle value);
  ops::Argument ConvertList(nanobind::handle list);
  ops::Argument ConvertNumbers(nanobind::handle list);
  // An unusable tensor is noted, and stood in for until the arguments' names are known.
  bool AppendTensor(nanobind::handle value, std::vector<ops::Tensor>& tensors, bool& is_read_only);
  nanobind::handle Keep(nanobind::object object);
  void TakeSettingsOf(const ops::PreparedCall& prepared);
  void Allocate(const ops::Result& result);
  nanobind::object Outputs(const ops::PreparedCall& call) const;

  CallScope scope_;
  const ops::Function& function_;
  StreamOrder streams_;
  rt::Device device_;
  bool expects_fallback_ = false;
  ops::Config config_;
  std::vector<ops::Argument> arguments_;
  rt::SmallVector<PyObject*> values_;  // By argument.
  size_t element_count_ = 0;
  std::optional<Unusable> unusable_;

  // What the arguments borrow from. Nothing in it ever moves.
  std::vector<ops::Tensor> tensors_;
  std::list<std::vector<ops::Tensor>> tensor_lists_;
  std::list<ops::Sizes> integer_lists_;
  std::list<ops::Floats> float_lists_;
  std::vector<nanobind::object> objects_;
};

}  // namespace infini::python
