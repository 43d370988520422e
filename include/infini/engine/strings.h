#pragma once

#include <string>
#include <utility>
#include <vector>

#include "infini/rt.h"

namespace infini {

// Owns the strings of an input. They are UTF-8, in row-major order.
class StringTensor {
 public:
  // Throws Error unless the shape has as many elements as there are strings.
  StringTensor(std::vector<std::string> strings, rt::TensorView::Shape shape)
      : strings_(std::move(strings)), shape_(std::move(shape)) {
    for (const std::string& string : strings_) {
      elements_.push_back(&string);
    }
    if (view().numel() != strings_.size()) {
      throw Error("the shape has " + std::to_string(view().numel()) + " elements, but there are " +
                      std::to_string(strings_.size()) + " strings",
                  Error::Kind::kShape);
    }
  }
  StringTensor(StringTensor&&) = default;
  StringTensor& operator=(StringTensor&&) = default;

  rt::TensorView view() const {
    return {static_cast<void*>(const_cast<const std::string**>(elements_.data())), shape_,
            rt::DataType::kString};
  }

 private:
  std::vector<std::string> strings_;
  std::vector<const std::string*> elements_;
  rt::TensorView::Shape shape_;
};

}  // namespace infini
