#include "kernels/cpu/simd/vector.h"

namespace infini::cpu::INFINI_ISA {

constinit const Microkernels kMicrokernels{
    INFINI_ISA_NAME,      &kGemmKernels,      &kPackKernels,    &kGemvKernels,
    &kElementwiseKernels, &kNormKernels,      &kRowKernels,     ComputeDepthwise,
    &kWinograd2Kernels,   &kWinograd4Kernels, &kIntegerKernels, &kIntegerGemmKernels,
    kPanelKernels};

}  // namespace infini::cpu::INFINI_ISA
