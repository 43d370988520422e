// Holds abi.h against the headers that are installed. It compiles to nothing.
#include <type_traits>

#include "kernels/cuda/nvidia/abi.h"

namespace infini::cuda {

// A type as far as the calling convention cares.
template <typename T>
using Passed =
    std::conditional_t<std::is_pointer_v<T>, void*, std::conditional_t<std::is_enum_v<T>, int, T>>;

template <typename Result, typename... Parameters>
auto ShapeOf(Result (*)(Parameters...)) -> Passed<Result> (*)(Passed<Parameters>...);

}  // namespace infini::cuda

#define INFINI_CHECK_FUNCTION(name, type)                                                      \
  static_assert(                                                                               \
      std::is_same_v<decltype(ShapeOf(&name)), decltype(ShapeOf(std::add_pointer_t<type>{}))>, \
      #name);
#define INFINI_CHECK_CONSTANT(name, theirs, value) static_assert(theirs == abi::name, #theirs);

#if __has_include(<cublasLt.h>)
#include <cublasLt.h>

namespace infini::cuda {
INFINI_CUBLASLT_FUNCTIONS(INFINI_CHECK_FUNCTION)
INFINI_CUBLASLT_CONSTANTS(INFINI_CHECK_CONSTANT)
using TheirMatmulChoice = cublasLtMatmulHeuristicResult_t;
static_assert(sizeof(TheirMatmulChoice) == sizeof(abi::MatmulChoice));
static_assert(offsetof(TheirMatmulChoice, workspaceSize) ==
              offsetof(abi::MatmulChoice, workspace_bytes));
static_assert(offsetof(TheirMatmulChoice, state) == offsetof(abi::MatmulChoice, status));
}  // namespace infini::cuda
#endif

#if __has_include(<cudnn_graph.h>)  // From cuDNN 9 on.
#include <cudnn.h>

namespace infini::cuda {
INFINI_CUDNN_FUNCTIONS(INFINI_CHECK_FUNCTION)
INFINI_CUDNN_CONSTANTS(INFINI_CHECK_CONSTANT)
using TheirConvolutionChoice = cudnnConvolutionFwdAlgoPerf_t;
static_assert(sizeof(TheirConvolutionChoice) == sizeof(abi::ConvolutionChoice));
static_assert(offsetof(TheirConvolutionChoice, algo) ==
              offsetof(abi::ConvolutionChoice, algorithm));
static_assert(offsetof(TheirConvolutionChoice, status) == offsetof(abi::ConvolutionChoice, status));
}  // namespace infini::cuda
#endif
