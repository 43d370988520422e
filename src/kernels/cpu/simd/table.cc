#include "kernels/cpu/simd/vector.h"

namespace infini::cpu::INFINI_ISA {

constinit const Microkernels kMicrokernels{
    .name = INFINI_ISA_NAME,
    .gemm = &kGemmKernels,
    .pack = &kPackKernels,
    .gemv = &kGemvKernels,
    .typed_gemm = &kTypedGemmKernels,
    .maps = {&kFloat32Maps, &kHighwayMaps, &kArithmeticMaps, &kCastMaps},
    .copies = &kCopyKernels,
    .norms = &kNormKernels,
    .serving = &kServingKernels,
    .reductions = &kReductionKernels,
    .taps = &kTapKernels,
    .cells = &kCellKernels,
    .fourier = &kFourierKernels,
    .depthwise = ComputeDepthwise,
    .depthwise_bytes = ComputeDepthwiseBytes,
    .winograd_2 = &kWinograd2Kernels,
    .winograd_4 = &kWinograd4Kernels,
    .integers = &kIntegerKernels,
    .integer_winograd = &kIntegerWinogradKernels,
    .narrow_tiles = &kNarrowTiles,
    .chosen_rows = &kChosenRowsTile,
    .to_int16 = &kInt16Rounding,
    .to_bfloat16 = &kBFloat16Rounding,
    .panels = kPanelKernels,
    .blocks = kBlockKernels,
};

}  // namespace infini::cpu::INFINI_ISA
