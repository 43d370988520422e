// protozero's reader, which fetches each field's bytes before it looks at them.
#pragma once

#include <protozero/pbf_reader.hpp>
#include <string>
#include <string_view>

#include "engine/onnx/model_bytes.h"

namespace infini::engine::onnx {

// NOLINTBEGIN(readability-identifier-naming): the names are protozero's.
class FieldReader : private protozero::pbf_reader {
 public:
  FieldReader(ModelBytes& bytes, std::string_view message)
      : pbf_reader(message.data(), message.size()), bytes_(&bytes) {}

  using pbf_reader::get_fixed32;
  using pbf_reader::get_fixed64;
  using pbf_reader::get_float;
  using pbf_reader::get_int32;
  using pbf_reader::get_int64;
  using pbf_reader::skip;
  using pbf_reader::tag_and_type;
  using pbf_reader::wire_type;

  bool next() {
    // The tag, and the number or the length after it.
    constexpr size_t kHeaderBytes = size_t{2} * protozero::max_varint_length;
    bytes_->Fetch(ToView(data()).substr(0, kHeaderBytes));
    return pbf_reader::next();
  }

  bool next(uint32_t field, protozero::pbf_wire_type type) {
    for (; next(); skip()) {
      if (tag() == field && wire_type() == type) return true;
    }
    return false;
  }

  FieldReader get_message() { return {*bytes_, get_unfetched()}; }
  std::string_view get_text() { return bytes_->Fetch(get_unfetched()); }
  // Only ModelBytes::ReaderOf can read it.
  std::string_view get_unfetched() { return ToView(get_view()); }

  void append_bytes_to(std::string& target) {
    const std::string_view part = get_unfetched();
    target.resize(target.size() + part.size());
    bytes_->ReaderOf(part)(0, std::span(target).last(part.size()));
  }

  auto get_packed_int64() {
    FieldReader(*this).get_text();
    return pbf_reader::get_packed_int64();
  }

 private:
  static std::string_view ToView(protozero::data_view view) { return {view.data(), view.size()}; }

  ModelBytes* bytes_;
};
// NOLINTEND(readability-identifier-naming)

}  // namespace infini::engine::onnx
