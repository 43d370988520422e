// The boundary between portable drivers and vector code. Each file in this folder is compiled once
// per instruction set. Only plain data and function pointers cross here: an inline function used on
// both sides could be merged by the linker, and put wide instructions on a CPU that lacks them.
#pragma once

#include "kernels/cpu/simd/interface/blocks.h"
#include "kernels/cpu/simd/interface/copy.h"
#include "kernels/cpu/simd/interface/depthwise.h"
#include "kernels/cpu/simd/interface/elementwise.h"
#include "kernels/cpu/simd/interface/fourier.h"
#include "kernels/cpu/simd/interface/gemm.h"
#include "kernels/cpu/simd/interface/integer_winograd.h"
#include "kernels/cpu/simd/interface/integers.h"
#include "kernels/cpu/simd/interface/panels.h"
#include "kernels/cpu/simd/interface/recurrent.h"
#include "kernels/cpu/simd/interface/reductions.h"
#include "kernels/cpu/simd/interface/rounding.h"
#include "kernels/cpu/simd/interface/rows.h"
#include "kernels/cpu/simd/interface/serving.h"
#include "kernels/cpu/simd/interface/taps.h"
#include "kernels/cpu/simd/interface/winograd.h"

namespace infini::cpu {

struct Microkernels {
  const char* name;
  const GemmKernels* gemm;
  const PackKernels* pack;
  const GemvKernels* gemv;
  const TypedGemmKernels* typed_gemm;
  const MapTable* maps[4];
  const CopyKernels* copies;
  const NormKernels* norms;
  const ServingKernels* serving;
  const ReductionKernels* reductions;
  const TapKernels* taps;
  const CellKernels* cells;
  const FourierKernels* fourier;
  void (*depthwise)(const DepthwiseBlock&);
  void (*depthwise_bytes)(const DepthwiseBlock&, const DepthwiseBytes&);
  const WinogradKernels* winograd_2;
  const WinogradKernels* winograd_4;
  const IntegerKernels* integers;
  const IntegerWinogradKernels* integer_winograd;
  const TileList* narrow_tiles;
  const GemmTile* chosen_rows;  // For float32, with a RowChoice.
  const RoundingKernels* to_int16;
  const RoundingKernels* to_bfloat16;
  const PanelKernels* panels;  // By WordFormat.
  const BlockKernels* blocks;  // By BlockFormat.
};

// The table for this CPU, chosen once.
const Microkernels& Simd();
// Whether the CPU has it and gains from it. With INFINI_CPU_DOT=0, it has none.
bool HasExtension(Extension extension);
// Asks the operating system for leave to use it, where that is needed.
bool EnableExtension(Extension extension);
// Whether a core's second-level cache is known to hold less than 1 MB.
bool HasSmallCache();

}  // namespace infini::cpu
