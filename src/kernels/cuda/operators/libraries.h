// What a vendor's libraries do for the kernels. A port defines these three functions.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "infini/ops/schemas/convolution.h"
#include "kernels/cuda/device/product.h"

namespace infini::cuda {

// A call that is prepared for the current device. Any number of threads may run it at once.
template <typename Data>
struct LibraryCall {
  std::string_view kernel_name;
  size_t workspace_bytes;
  // It gives false, and does nothing, if it has no method for pointers that are aligned like these.
  std::function<bool(const Data& data, void* workspace, void* stream)> run;
  int method = 0;  // Tells it from the other calls for one problem.
};

// Whether a product of such factors may end with it.
bool LibraryHasActivation(const Activation& activation, DataType input_type);

// Of a and b, either the rows or the columns are contiguous, and do not overlap. Of the addend and
// the output, the rows are. No step is negative, and no size or factor is 0.
// Empty if the library has no method for it.
std::optional<LibraryCall<ProductData>> PrepareLibraryProduct(const Product& product,
                                                              bool allows_tf32);

// The input is [images, pixels..., channels], the weight is [output channels, taps..., channels of
// a group], and both are dense, as is the output. Or else all have their channels second. Each axis
// has `pad_begin` zeros at both ends.
struct Convolution {
  DataType type;
  bool is_channels_last;
  int64_t images;
  int64_t input_channels;
  int64_t output_channels;
  int64_t groups;
  std::vector<ops::WindowAxis> axes;  // Two or three.
};

struct ConvolutionData {
  const void* input;
  const void* weight;
  void* output;
};

// One call for each method that the library has. The likeliest to be fast comes first.
std::vector<LibraryCall<ConvolutionData>> PrepareLibraryConvolutions(const Convolution& convolution,
                                                                     bool allows_tf32);

}  // namespace infini::cuda
