// The few parts of cuBLASLt and cuDNN that are in use. With these the module builds where their
// headers are absent, as beside pip's packages. abi_check.cu holds them against the headers.
#pragma once

#include <cstddef>
#include <cstdint>

// X(name, type). Handles and descriptors are void*, and enumerations are int.
#define INFINI_CUBLASLT_FUNCTIONS(X)                                                     \
  X(cublasLtGetVersion, size_t())                                                        \
  X(cublasLtGetStatusName, const char*(int))                                             \
  X(cublasLtCreate, int(void**))                                                         \
  X(cublasLtMatrixLayoutCreate, int(void**, int, uint64_t, uint64_t, int64_t))           \
  X(cublasLtMatrixLayoutSetAttribute, int(void*, int, const void*, size_t))              \
  X(cublasLtMatrixLayoutDestroy, int(void*))                                             \
  X(cublasLtMatmulDescCreate, int(void**, int, int))                                     \
  X(cublasLtMatmulDescSetAttribute, int(void*, int, const void*, size_t))                \
  X(cublasLtMatmulDescDestroy, int(void*))                                               \
  X(cublasLtMatmulPreferenceCreate, int(void**))                                         \
  X(cublasLtMatmulPreferenceSetAttribute, int(void*, int, const void*, size_t))          \
  X(cublasLtMatmulPreferenceDestroy, int(void*))                                         \
  X(cublasLtMatmulAlgoGetHeuristic,                                                      \
    int(void*, void*, void*, void*, void*, void*, void*, int, abi::MatmulChoice*, int*)) \
  X(cublasLtMatmul,                                                                      \
    int(void*, void*, const void*, const void*, void*, const void*, void*, const void*,  \
        const void*, void*, void*, void*, const abi::MatmulAlgorithm*, void*, size_t, void*))

#define INFINI_CUDNN_FUNCTIONS(X)                                                                  \
  X(cudnnGetVersion, size_t())                                                                     \
  X(cudnnGetCudartVersion, size_t())                                                               \
  X(cudnnGetErrorString, const char*(int))                                                         \
  X(cudnnCreate, int(void**))                                                                      \
  X(cudnnSetStream, int(void*, void*))                                                             \
  X(cudnnCreateTensorDescriptor, int(void**))                                                      \
  X(cudnnSetTensorNdDescriptorEx, int(void*, int, int, int, const int*))                           \
  X(cudnnDestroyTensorDescriptor, int(void*))                                                      \
  X(cudnnCreateFilterDescriptor, int(void**))                                                      \
  X(cudnnSetFilterNdDescriptor, int(void*, int, int, int, const int*))                             \
  X(cudnnDestroyFilterDescriptor, int(void*))                                                      \
  X(cudnnCreateConvolutionDescriptor, int(void**))                                                 \
  X(cudnnSetConvolutionNdDescriptor,                                                               \
    int(void*, int, const int*, const int*, const int*, int, int))                                 \
  X(cudnnSetConvolutionGroupCount, int(void*, int))                                                \
  X(cudnnSetConvolutionMathType, int(void*, int))                                                  \
  X(cudnnDestroyConvolutionDescriptor, int(void*))                                                 \
  X(cudnnGetConvolutionForwardAlgorithm_v7,                                                        \
    int(void*, void*, void*, void*, void*, int, int*, abi::ConvolutionChoice*))                    \
  X(cudnnGetConvolutionForwardWorkspaceSize, int(void*, void*, void*, void*, void*, int, size_t*)) \
  X(cudnnConvolutionForward, int(void*, const void*, void*, const void*, void*, const void*,       \
                                 void*, int, void*, size_t, const void*, void*, void*))

// X(our name, NVIDIA's name, value)
#define INFINI_CUBLASLT_CONSTANTS(X)                                   \
  X(kLtFloat32, CUDA_R_32F, 0)                                         \
  X(kLtFloat16, CUDA_R_16F, 2)                                         \
  X(kLtBFloat16, CUDA_R_16BF, 14)                                      \
  X(kLtSumsInFloat32, CUBLAS_COMPUTE_32F, 68)                          \
  X(kLtFactorsInTf32, CUBLAS_COMPUTE_32F_FAST_TF32, 77)                \
  X(kLtPlain, CUBLAS_OP_N, 0)                                          \
  X(kLtTransposed, CUBLAS_OP_T, 1)                                     \
  X(kLtBatchCount, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5)              \
  X(kLtBatchStep, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6)      \
  X(kLtFormOfA, CUBLASLT_MATMUL_DESC_TRANSA, 3)                        \
  X(kLtFormOfB, CUBLASLT_MATMUL_DESC_TRANSB, 4)                        \
  X(kLtEpilogue, CUBLASLT_MATMUL_DESC_EPILOGUE, 7)                     \
  X(kLtBiasPointer, CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8)              \
  X(kLtAddBias, CUBLASLT_EPILOGUE_BIAS, 4)                             \
  X(kLtGelu, CUBLASLT_EPILOGUE_GELU, 32)                               \
  X(kLtAddBiasAndGelu, CUBLASLT_EPILOGUE_GELU_BIAS, 36)                \
  X(kLtMaxWorkspace, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)      \
  X(kLtReductions, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3)      \
  X(kLtReduceInComputeType, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2) \
  X(kLtAlignmentOfA, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)    \
  X(kLtAlignmentOfB, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6)    \
  X(kLtAlignmentOfC, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7)    \
  X(kLtAlignmentOfD, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)    \
  X(kLtNoMemory, CUBLAS_STATUS_ALLOC_FAILED, 3)                        \
  X(kLtInvalidValue, CUBLAS_STATUS_INVALID_VALUE, 7)                   \
  X(kLtNotSupported, CUBLAS_STATUS_NOT_SUPPORTED, 15)

#define INFINI_CUDNN_CONSTANTS(X)                                                         \
  X(kDnnFloat32, CUDNN_DATA_FLOAT, 0)                                                     \
  X(kDnnFloat16, CUDNN_DATA_HALF, 2)                                                      \
  X(kDnnBFloat16, CUDNN_DATA_BFLOAT16, 9)                                                 \
  X(kDnnChannelsFirst, CUDNN_TENSOR_NCHW, 0)                                              \
  X(kDnnChannelsLast, CUDNN_TENSOR_NHWC, 1)                                               \
  X(kDnnCorrelation, CUDNN_CROSS_CORRELATION, 1)                                          \
  X(kDnnMathWithTf32, CUDNN_DEFAULT_MATH, 0)                                              \
  X(kDnnMathOnTensorCores, CUDNN_TENSOR_OP_MATH, 1)                                       \
  X(kDnnMathWithoutTf32, CUDNN_FMA_MATH, 3)                                               \
  X(kDnnImplicitGemm, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, 0)                        \
  X(kDnnIndexedGemm, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, 1)                 \
  X(kDnnExplicitGemm, CUDNN_CONVOLUTION_FWD_ALGO_GEMM, 2)                                 \
  X(kDnnAlgorithmCount, CUDNN_CONVOLUTION_FWD_ALGO_COUNT, 8)                              \
  X(kDnnBadParameter, CUDNN_STATUS_BAD_PARAM, 2000)                                       \
  X(kDnnNotSupported, CUDNN_STATUS_NOT_SUPPORTED, 3000)                                   \
  X(kDnnWrongDriver, CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER, 3005)           \
  X(kDnnWrongRuntime, CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDART, 3006)               \
  X(kDnnLacksPrerequisite, CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING, 3008) \
  X(kDnnLacksLibrary, CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE, 3009)            \
  X(kDnnNoHostMemory, CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED, 4003)           \
  X(kDnnNoDeviceMemory, CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, 4004)

namespace infini::cuda::abi {

#define INFINI_CONSTANT(name, theirs, value) inline constexpr int name = value;
INFINI_CUBLASLT_CONSTANTS(INFINI_CONSTANT)
INFINI_CUDNN_CONSTANTS(INFINI_CONSTANT)
#undef INFINI_CONSTANT

struct MatmulAlgorithm {
  uint64_t opaque[8];
};

struct MatmulChoice {
  MatmulAlgorithm algorithm;
  size_t workspace_bytes;
  int status;
  float waves;
  int reserved[4];
};

struct ConvolutionChoice {
  int algorithm;
  int status;
  float milliseconds;
  size_t workspace_bytes;
  int is_deterministic;
  int math;
  int reserved[3];
};

}  // namespace infini::cuda::abi
