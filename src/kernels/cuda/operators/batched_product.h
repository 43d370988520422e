// Matrix products of any strides and batch axes, on a library that takes only some.
#pragma once

#include <optional>

#include "kernels/cuda/operators/libraries.h"
#include "kernels/cuda/operators/maps.h"
#include "kernels/cuda/operators/walks.h"

namespace infini::cuda {

class BatchedProduct {
 public:
  // output = activation(alpha * a @ b + beta * addend + bias). All layouts have the same batch
  // axes, and then a is [M, K], b is [K, N] and the others are [M, N]. The bias is dense.
  struct Form {
    DataType input_type;
    DataType output_type;
    Layout a;
    Layout b;
    Layout output;
    std::optional<Layout> addend = {};
    bool has_bias = false;
    double alpha = 1;
    double beta = 1;
    Activation activation = {};
  };

  BatchedProduct(const Form& form, bool allows_tf32)
      : BatchedProduct(MostFused(form, allows_tf32)) {}

  size_t workspace_bytes() const { return scratch_.bytes(); }
  bool has_library() const { return library_.has_value(); }
  std::string_view kernel_name() const { return library_ ? library_->kernel_name : kTiledName; }

  // The addend may be the output.
  void Run(ProductData data, void* workspace, void* stream) const;

 private:
  static constexpr std::string_view kTiledName = "tiled.cuda";

  // An operand that goes through the workspace.
  struct Staged {
    Copy copy;
    size_t offset;
  };

  // What the product itself does after its sums. The rest is a pass of its own.
  enum class Fused { kNothing, kAddends, kActivation };

  BatchedProduct(Form form, bool allows_tf32, Fused fused);
  static BatchedProduct MostFused(const Form& form, bool allows_tf32);

  // Leaves in the form only what the product itself does.
  void SplitOffEpilogue(Form& form, Fused fused);
  std::optional<Staged> StageFactor(Layout& layout, DataType dtype);
  void StageResult(Form& form);
  // Sets the product, and leaves the axes that are looped over.
  Axes Arrange(const Form& form);
  void Multiply(ProductData data, void* workspace, void* stream) const;

  Scratch scratch_;
  std::optional<Staged> a_;
  std::optional<Staged> b_;
  std::optional<Staged> output_;
  std::optional<Copy> addend_to_output_;
  Product product_{};
  std::vector<Layout> calls_;
  std::optional<LibraryCall<ProductData>> library_;
  bool suits_library_ = false;
  size_t library_offset_ = 0;
  // It reads the output, or else float32 sums from the workspace.
  std::optional<Map> epilogue_;
  std::optional<size_t> sums_offset_;
};

// For a problem whose inputs are a, b, the bias and the addend.
PreparedKernel PrepareProduct(const BatchedProduct::Form& form, bool allows_tf32);

}  // namespace infini::cuda
