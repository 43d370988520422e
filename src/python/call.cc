#include "python/call.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>

#include "base/format.h"
#include "python/tensors.h"

namespace infini::python {
namespace {

namespace nb = nanobind;

// A call on fewer elements is over sooner than another thread could take the GIL.
constexpr size_t kElementsWorthReleasingFor = 16384;

std::string_view TextOf(nb::handle text) {
  Py_ssize_t size = 0;
  const char* data = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (data == nullptr) throw nb::python_error();
  return {data, static_cast<size_t>(size)};
}

int64_t IntegerOf(nb::handle value) {
  int overflow = 0;
  const int64_t integer = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (overflow != 0)
    Fail(Error::Kind::kArgument, "{} does not fit an int64", nb::repr(value).c_str());
  return integer;
}

bool IsNumber(nb::handle value) { return PyLong_Check(value.ptr()) || PyFloat_Check(value.ptr()); }

// A Python number, string or list for another library's; else the value itself.
nb::object Simplify(nb::handle value) { return ForeignHelper("simplify")(value); }

}  // namespace

Call::Call(const ops::Function& function, PyObject* const* values, size_t positional,
           PyObject* keywords)
    : function_(function) {
  const size_t named = keywords != nullptr ? nb::borrow<nb::tuple>(keywords).size() : 0;
  arguments_.reserve(positional + named);
  tensors_.reserve(positional + named);
  for (size_t index = 0; index < positional + named; ++index) {
    const std::string_view name =
        index < positional
            ? ""
            : TextOf(PyTuple_GetItem(keywords, static_cast<Py_ssize_t>(index - positional)));
    const auto describe = [&] {
      return Format("{}: {}", function.name,
                    name.empty() ? Format("argument {}", index + 1) : std::string(name));
    };
    WithContext(describe, [&] {
      if (name.empty() || !ReadOption(name, values[index])) Add(name, values[index]);
    });
  }
  if (!unusable_) return;
  Fail(unusable_->error.kind(), "{}: {}{} {}", function.name,
       function.NameOfArgument(arguments_, unusable_->position), unusable_->suffix,
       unusable_->error.what());
}

bool Call::ReadOption(std::string_view name, nb::handle value) {
  if (name == "fallback") {
    config_.set_allows_fallback(value.is_none() || static_cast<bool>(nb::bool_(value)));
    expects_fallback_ = !value.is_none();
    return true;
  }
  if (name == "tf32") {
    config_.set_allows_tf32(static_cast<bool>(nb::bool_(value)));
    return true;
  }
  if (name == "precision") {
    if (!PyUnicode_Check(value.ptr()))
      Fail(Error::Kind::kArgument, "it must be a string, but is {}", nb::repr(value).c_str());
    config_.set_precision(ops::PrecisionFromName(TextOf(value)));
    return true;
  }
  const bool is_stream = name == "stream";
  if (!is_stream && name != "implementation_index") return false;
  if (value.is_none()) return true;
  size_t number = 0;
  if (!nb::try_cast(value, number)) {
    Fail(Error::Kind::kArgument, "it must be an integer from 0 up, but is {}",
         nb::repr(value).c_str());
  }
  if (is_stream) {
    streams_.Give(ToPointer(number));
  } else {
    config_.set_implementation_index(number);
  }
  return true;
}

void Call::Add(std::string_view name, nb::handle value) {
  arguments_.push_back(Convert(value));
  arguments_.back().name = name;
  values_.push_back(value.ptr());
}

ops::Argument Call::Convert(nb::handle value) {
  PyObject* object = value.ptr();
  if (value.is_none()) return {};
  if (PyLong_Check(object)) return IntegerOf(value);
  if (PyUnicode_Check(object)) return TextOf(value);
  if (PyList_Check(object) || PyTuple_Check(object)) return ConvertList(value);
  if (PyFloat_Check(object)) return PyFloat_AsDouble(object);

  // Only an allocated output can find the first vector full.
  std::vector<ops::Tensor>& tensors =
      tensors_.size() < tensors_.capacity() ? tensors_ : tensor_lists_.emplace_back();
  if (bool is_read_only = false; AppendTensor(value, tensors, is_read_only)) {
    ops::Argument argument(tensors.back());
    argument.is_read_only = is_read_only;
    return argument;
  }
  const nb::handle simpler = Keep(Simplify(value));
  if (!simpler.is(value)) return Convert(simpler);
  Fail(Error::Kind::kArgument, "a {} is no tensor, number, string or list",
       nb::inst_name(value).c_str());
}

ops::Argument Call::ConvertList(nb::handle list) {
  // Another thread could change a list while the operator runs.
  const nb::handle items = Keep(nb::tuple(list));
  std::vector<ops::Tensor>& tensors = tensor_lists_.emplace_back();
  for (const nb::handle item : items) {
    const bool had_failed = unusable_.has_value();
    if (bool is_read_only = false; IsNumber(item) || !AppendTensor(item, tensors, is_read_only))
      break;
    if (unusable_ && !had_failed) unusable_->suffix = Format("[{}]", tensors.size() - 1);
  }
  if (tensors.empty()) return ConvertNumbers(items);
  if (tensors.size() < nb::len(items))
    Fail(Error::Kind::kArgument, "item {} is no tensor, unlike the first", tensors.size());
  return tensors;
}

ops::Argument Call::ConvertNumbers(nb::handle list) {
  ops::Sizes& integers = integer_lists_.emplace_back();
  ops::Floats& floats = float_lists_.emplace_back();
  for (const nb::handle item : list) {
    const nb::handle number = IsNumber(item) ? item : Keep(Simplify(item));
    if (!IsNumber(number)) {
      Fail(Error::Kind::kArgument, "a list must hold only numbers or only tensors, but holds a {}",
           nb::inst_name(item).c_str());
    }
    if (PyLong_Check(number.ptr())) integers.push_back(IntegerOf(number));
    floats.push_back(PyFloat_AsDouble(number.ptr()));
  }
  if (integers.size() == floats.size()) return integers;
  return floats;
}

bool Call::AppendTensor(nb::handle value, std::vector<ops::Tensor>& tensors, bool& is_read_only) {
  const size_t count = tensors.size();
  try {
    std::optional<Loan> loan = BorrowTensor(value, tensors);
    if (!loan) return false;
    if (loan->owner) Keep(std::move(loan->owner));
    is_read_only = loan->is_read_only;
    if (loan->stream && !tensors.back().device().is_cpu()) streams_.Note(*loan->stream);
    if (device_.is_cpu()) device_ = tensors.back().device();
    element_count_ += tensors.back().numel();
  } catch (const Error& error) {
    if (!unusable_) unusable_ = {arguments_.size(), "", error};
    if (tensors.size() == count) tensors.emplace_back(nullptr, ops::Tensor::Shape());
  }
  return true;
}

nb::handle Call::Keep(nb::object object) { return objects_.emplace_back(std::move(object)); }

ops::PreparedCall Call::Prepare() {
  const ops::PreparedCall partial(function_, config_, arguments_);
  std::vector<ops::Argument> arguments = arguments_;
  for (const ops::Result& result : partial.results()) {
    if (!result.argument) arguments.emplace_back(result.like).name = result.name;
  }
  return {function_, config_, arguments};
}

nb::object Call::Run(const ops::PreparedCall* prepared) {
  if (prepared != nullptr) TakeSettingsOf(*prepared);
  ops::PreparedCall call(function_, config_, arguments_);
  for (const ops::Result& result : call.results()) {
    if (result.argument) NoteWrite(values_[*result.argument]);
  }
  if (!std::ranges::all_of(call.results(),
                           [](const ops::Result& result) { return result.argument.has_value(); })) {
    for (const ops::Result& result : call.results()) {
      if (!result.argument) Allocate(result);
    }
    call = {function_, config_, arguments_};
  }

  ops::Handle handle;
  handle.set_stream(streams_.stream());
  std::optional<ReleasedGil> release;
  // Even a small call on a device may wait for its stream.
  if (element_count_ >= kElementsWorthReleasingFor || !device_.is_cpu()) release.emplace();
  streams_.Join(device_);
  (prepared != nullptr ? *prepared : call).Run(handle, arguments_);
  streams_.HandBack(device_);
  release.reset();
  if (!device_.is_cpu() && !expects_fallback_ && ops::LastKernel().starts_with("cpu:")) {
    ForeignHelper("warn_of_fallback")(function_.name, device_.ToString());
  }
  return Outputs(call);
}

void Call::TakeSettingsOf(const ops::PreparedCall& prepared) {
  const ops::Config& kept = prepared.config();
  if ((config_.implementation() && config_.implementation() != kept.implementation()) ||
      (!config_.allows_fallback() && kept.allows_fallback()) ||
      (config_.allows_tf32() && !kept.allows_tf32()) ||
      (config_.precision() != ops::Precision::kHighest &&
       config_.precision() != kept.precision())) {
    Fail(
        Error::Kind::kArgument,
        "{}: give implementation_index, fallback, tf32 and precision when the operator is prepared",
        function_.name);
  }
  config_ = kept;
  const std::vector<ops::Argument> given = std::exchange(arguments_, prepared.Complete(arguments_));
  const rt::SmallVector<PyObject*> given_values = std::exchange(values_, {});
  for (const ops::Argument& argument : arguments_) {
    const auto found = std::ranges::find(given, argument.items, &ops::Argument::items);
    values_.push_back(argument.holds_tensors() ? given_values[found - given.begin()] : Py_None);
  }
}

// An output is of the kind of the first tensor.
void Call::Allocate(const ops::Result& result) {
  const auto first = std::ranges::find_if(arguments_, &ops::Argument::holds_tensors);
  const nb::handle like = first != arguments_.end() ? values_[first - arguments_.begin()] : Py_None;
  nb::list shape;
  for (const size_t size : result.like.shape()) {
    shape.append(size);
  }
  const nb::handle output = Keep(ForeignHelper("allocate")(
      like, shape, NameOf(result.like.dtype()), result.like.device().is_cpu(),
      reinterpret_cast<uintptr_t>(streams_.stream())));
  if (output.is_none()) {
    Fail(Error::Kind::kArgument,
         "{}: {} cannot be allocated on {} for this kind of tensor; pass it", function_.name,
         result.name, result.like.device().ToString());
  }
  Add(TextOf(Keep(nb::cast(result.name))), output);
}

nb::object Call::Outputs(const ops::PreparedCall& call) const {
  rt::SmallVector<PyObject*> outputs;
  for (const ops::Result& result : call.results()) {
    if (!result.is_updated) outputs.push_back(values_[result.argument.value()]);
  }
  if (outputs.size() < 2) return nb::borrow(outputs.empty() ? Py_None : outputs[0]);
  nb::list several;
  for (const nb::handle output : outputs) {
    several.append(output);
  }
  return nb::tuple(several);
}

}  // namespace infini::python
