#include "python/strings.h"

#include <nanobind/ndarray.h>

#include <span>

#include "infini/engine/strings.h"
#include "python/errors.h"

namespace infini::python {
namespace {

namespace nb = nanobind;

// A lone surrogate becomes bytes that the engine refuses, with the name of the input.
std::string Utf8Of(nb::handle text) {
  const auto bytes = nb::borrow<nb::bytes>(
      PyBytes_Check(text.ptr())
          ? nb::borrow(text)
          : Checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogatepass")));
  return {bytes.c_str(), bytes.size()};
}

// The elements of a list of strings, as words in an array that keeps the strings alive.
nb::object StringWords(const nb::list& texts) {
  std::vector<std::string> strings;
  strings.reserve(texts.size());
  for (const nb::handle text : texts) {
    strings.push_back(Utf8Of(text));
  }
  auto* tensor = new StringTensor(std::move(strings), {texts.size()});
  const nb::capsule owner(tensor,
                          [](void* held) noexcept { delete static_cast<StringTensor*>(held); });
  return nb::ndarray<nb::numpy, const uint64_t>(tensor->view().data(), {texts.size()}, owner)
      .cast();
}

}  // namespace

nb::object StringArrayOf(const Output& output) {
  nb::list texts;
  for (const ops::String string : std::span(output.data<ops::String>(), output.tensor.numel())) {
    texts.append(Text(string != nullptr ? std::string_view(*string) : ""));
  }
  nb::list shape;
  for (const size_t size : output.tensor.shape()) {
    shape.append(size);
  }
  return nb::module_::import_("numpy").attr("array")(texts, "object").attr("reshape")(shape);
}

void DefineStrings(nb::module_& module) { module.def("string_words", StringWords); }

}  // namespace infini::python
