#include "capi/engine/tensors.h"

#include <algorithm>

#include "capi/boundary.h"

namespace infini::capi {
namespace {

using rt::DataType;

infiniDtype_t TypeInC(DataType dtype) {
  return dtype == DataType::kString ? INFINI_DTYPE_STRING : ToC(dtype);
}

std::span<const infiniTensor_t> ListOf(const infiniTensor_t* tensors, size_t count,
                                       const char* name) {
  return {count > 0 ? Require(tensors, name) : tensors, count};
}

// The elements of strings are still the caller's.
rt::TensorView ViewOf(const infiniTensor_t& tensor) {
  if (tensor.rank < 0 || tensor.rank > static_cast<int>(ops::kMaxRank)) {
    Fail(Error::Kind::kShape, "its rank must be from 0 to {}, but is {}", ops::kMaxRank,
         tensor.rank);
  }
  const std::span<const int64_t> sizes(
      tensor.rank > 0 ? Require(tensor.shape, "its shape") : nullptr, tensor.rank);
  if (std::ranges::any_of(sizes, [](int64_t size) { return size < 0; }))
    Fail(Error::Kind::kShape, "its shape is {}; give each dynamic axis its size", ListText(sizes));
  const DataType dtype =
      tensor.dtype == INFINI_DTYPE_STRING ? DataType::kString : FromC(tensor.dtype);
  const ops::Sizes shape(sizes.begin(), sizes.end());
  if (ops::ByteSize(ops::Layout::Dense(shape).count(), dtype) > 0) Require(tensor.data, "its data");
  return {tensor.data, shape, dtype};
}

StringTensor CopyOfStrings(const rt::TensorView& view) {
  std::vector<std::string> strings;
  for (const char* text : std::span(static_cast<const char* const*>(view.data()), view.numel())) {
    strings.emplace_back(Require(text, "one of its strings"));
  }
  return {std::move(strings), view.shape()};
}

}  // namespace

void SpecList::Add(const TensorSpec& spec, bool is_optional) {
  std::vector<int64_t>& shape = shapes_.emplace_back();
  std::vector<const char*>& names = axis_names_.emplace_back();
  for (size_t axis = 0; spec.shape && axis < spec.shape->size(); ++axis) {
    shape.push_back((*spec.shape)[axis].size.value_or(-1));
    names.push_back((*spec.shape)[axis].name.c_str());
  }
  const bool is_tensor = !spec.is_sequence && !spec.key_type;
  specs_.push_back({.name = spec.name.c_str(),
                    .dtype = is_tensor ? TypeInC(spec.dtype) : INFINI_DTYPE_INVALID,
                    .rank = spec.shape ? static_cast<int>(shape.size()) : -1,
                    .shape = shape.data(),
                    .axis_names = names.data(),
                    .is_optional = is_optional ? 1 : 0});
}

CallerInputs::CallerInputs(const infiniTensor_t* tensors, size_t count) {
  for (const infiniTensor_t& tensor : ListOf(tensors, count, "inputs")) {
    const char* name = Require(tensor.name, "the name of an input");
    WithContext([&] { return Format("input \"{}\"", name); },
                [&] {
                  rt::TensorView view = ViewOf(tensor);
                  if (view.dtype() == DataType::kString)
                    view = strings_.emplace_back(CopyOfStrings(view)).view();
                  if (!views_.emplace(name, view).second) Fail("it is given twice");
                });
  }
}

RunOptions OptionsForOutputs(const infiniTensor_t* outputs, size_t count) {
  RunOptions options;
  for (const infiniTensor_t& output : ListOf(outputs, count, "outputs")) {
    const char* name = Require(output.name, "the name of an output");
    WithContext([&] { return Format("output \"{}\"", name); },
                [&] {
                  if (std::ranges::count(options.outputs, name) > 0) Fail("it is given twice");
                  options.outputs.emplace_back(name);
                  if (output.data != nullptr) options.output_buffers.emplace(name, ViewOf(output));
                });
  }
  return options;
}

Results::Results(std::vector<Output> outputs) : infiniResults_t{}, outputs_(std::move(outputs)) {
  for (Output& output : outputs_) {
    tensors_.push_back(Describe(output));
  }
  count = tensors_.size();
  tensors = tensors_.data();
}

infiniTensor_t Results::Describe(Output& output) {
  rt::TensorView& tensor = output.tensor;
  const infiniDtype_t dtype = TypeInC(tensor.dtype());
  if (output.kind == Output::Kind::kSequence || dtype == INFINI_DTYPE_INVALID) {
    Fail(Error::Kind::kNotSupported,
         "output \"{}\" is {}, which the C API cannot return; name the other outputs", output.name,
         output.kind == Output::Kind::kSequence ? "a sequence" : NameOf(tensor.dtype()));
  }
  if (output.kind == Output::Kind::kNoValue) return {output.name.c_str(), dtype, -1, {}, {}};

  const std::vector<int64_t>& shape =
      shapes_.emplace_back(tensor.shape().begin(), tensor.shape().end());
  void* data = tensor.data();
  if (dtype == INFINI_DTYPE_STRING) {
    std::vector<const char*>& texts = strings_.emplace_back();
    for (const ops::String string : std::span(output.data<ops::String>(), tensor.numel())) {
      if (ops::TextOf(string).find('\0') != std::string_view::npos)
        Fail(Error::Kind::kNotSupported, "a string of output \"{}\" holds a 0", output.name);
      texts.push_back(string != nullptr ? string->c_str() : "");
    }
    data = static_cast<void*>(texts.data());
  }
  return {output.name.c_str(), dtype, static_cast<int>(shape.size()), shape.data(), data};
}

}  // namespace infini::capi
