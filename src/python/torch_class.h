// What PyTorch knows of a tensor and does not export with its memory.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "infini/rt/tensor_view.h"

namespace infini::python {

// For torch.Tensor or a subclass. What it looks up is kept for ever.
class TorchClass {
 public:
  // Gives nothing for any other class.
  static std::optional<TorchClass> Of(nanobind::handle type);

  // Throws an Error, whose text goes on from the tensor's name, unless the memory that `view`
  // describes holds the tensor's values.
  void CheckMemory(nanobind::handle tensor, const rt::TensorView& view) const;

  // Tells autograd that the tensor is about to be overwritten.
  void NoteWrite(nanobind::handle tensor) const;

 private:
  struct StableApi;

  TorchClass();

  const StableApi* api_;                 // Null for an older PyTorch.
  nanobind::handle increment_versions_;  // Of a tuple of tensors.
};

}  // namespace infini::python
