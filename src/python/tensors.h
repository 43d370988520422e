// Views of Python's tensors, without a copy.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <vector>

#include "infini/rt/tensor_view.h"

namespace infini::python {

// What goes with a borrowed tensor.
struct Loan {
  bool is_read_only = false;
  nanobind::object owner = {};  // What keeps the memory alive, if the tensor itself does not.
  // Where its library queues work on its device, if that is known.
  std::optional<void*> stream = {};
};

// Appends a view to `views`, and gives nothing for an object that is no tensor. For one that cannot
// be used in place it throws an Error whose text goes on from the tensor's name.
std::optional<Loan> BorrowTensor(nanobind::handle object, std::vector<rt::TensorView>& views);

// Tells a borrowed tensor's library that it is about to be overwritten.
void NoteWrite(nanobind::handle object);

// Addresses and streams cross as integers.
inline void* ToPointer(uintptr_t number) {
  return reinterpret_cast<void*>(number);  // NOLINT(performance-no-int-to-ptr)
}

// A function of infini._foreign, which serves what is too rare to need speed.
nanobind::object ForeignHelper(const char* name);

}  // namespace infini::python
