// The operators and kernels that are built into the library, by family.
#pragma once

#include <vector>

#include "infini/ops/definition.h"

namespace infini::ops {

using Definitions = std::vector<Definition>;

void DefineAttention(Definitions& definitions);
void DefineBinaryOperators(Definitions& definitions);
void DefineBlockQuantization(Definitions& definitions);
void DefineCache(Definitions& definitions);
void DefineCausalConv(Definitions& definitions);
void DefineChecks(Definitions& definitions);
void DefineCollectives(Definitions& definitions);
void DefineConcat(Definitions& definitions);
void DefineConv(Definitions& definitions);
void DefineConvTranspose(Definitions& definitions);
void DefineCopyAndCast(Definitions& definitions);
void DefineCoupling(Definitions& definitions);
void DefineDeterminant(Definitions& definitions);
void DefineFourier(Definitions& definitions);
void DefineFusedOperators(Definitions& definitions);
void DefineGatedDeltaRule(Definitions& definitions);
void DefineGathers(Definitions& definitions);
void DefineGenerators(Definitions& definitions);
void DefineGetRows(Definitions& definitions);
void DefineGridSample(Definitions& definitions);
void DefineGroupNorm(Definitions& definitions);
void DefineGroupedMatMul(Definitions& definitions);
void DefineLinearQuantization(Definitions& definitions);
void DefineMatMul(Definitions& definitions);
void DefineNonZero(Definitions& definitions);
void DefineNormalizations(Definitions& definitions);
void DefineOverlapAdd(Definitions& definitions);
void DefinePackIntegers(Definitions& definitions);
void DefinePackedDigits(Definitions& definitions);
void DefinePadAndTile(Definitions& definitions);
void DefinePagedAttention(Definitions& definitions);
void DefinePools(Definitions& definitions);
void DefineQuantizedConv(Definitions& definitions);
void DefineRandom(Definitions& definitions);
void DefineRecurrent(Definitions& definitions);
void DefineReductions(Definitions& definitions);
void DefineReshapes(Definitions& definitions);
void DefineResize(Definitions& definitions);
void DefineRoiPool(Definitions& definitions);
void DefineRope(Definitions& definitions);
void DefineSample(Definitions& definitions);
void DefineScans(Definitions& definitions);
void DefineScatters(Definitions& definitions);
void DefineSortByExpert(Definitions& definitions);
void DefineStridedViews(Definitions& definitions);
void DefineSuppression(Definitions& definitions);
void DefineTernaryOperators(Definitions& definitions);
void DefineTopK(Definitions& definitions);
void DefineTrees(Definitions& definitions);
void DefineUnaryOperators(Definitions& definitions);
void DefineUnique(Definitions& definitions);
void DefineWriteCache(Definitions& definitions);

// The tuned CPU kernels. For one operator, a later kernel is tried first.
std::vector<Kernel> TunedCpuKernels();

// How many others RegisterKernel has added. A choice of kernel holds until this changes.
uint64_t RegisteredKernelCount();

// For every type of device.
std::vector<Kernel> CollectiveKernels();

}  // namespace infini::ops
