// The boundary between portable drivers and vector code. Each file in this folder is compiled once
// per instruction set. Only plain data and function pointers cross here: an inline function used on
// both sides could be merged by the linker, and put wide instructions on a CPU that lacks them.
#pragma once

#include <cstdint>

namespace infini::cpu {

// The types that kernels read and write. In registers, all are float32.
enum FloatType : uint8_t { kFloat32, kFloat16, kBFloat16, kFloatTypeCount };

template <typename Kernel>
using ByType = Kernel[kFloatTypeCount];

// Bounds for a result, which is how relu and its kin stay in registers. NaN passes through.
struct Bounds {
  float low;
  float high;
};

constexpr Bounds kUnbounded{-__builtin_inff(), __builtin_inff()};

// A stretch of the GEMM's inner dimension that is contiguous in every row of A.
struct Segment {
  int64_t offset;  // From the row's pointer, in floats.
  int64_t depth;
};

// output = clamp(alpha * product + bias + beta * residual). Null pointers leave their term out.
struct Epilogue {
  float alpha;
  float beta;
  const float* bias;
  const float* residual;  // May be the output.
  const Bounds* bounds;
};

// A column of equal tiles of A * panel. Pitches count floats.
struct GemmStrip {
  const float* const* rows;
  int64_t row_count;  // A multiple of the tile's.
  const Segment* segments;
  int64_t segment_count;
  const float* panel;  // Depth by columns, the columns padded to whole vectors.
  int64_t columns;
  float* output;
  int64_t output_pitch;
  bool accumulate;  // Adds what the output holds, before the clamp.
  Epilogue epilogue;
  int64_t residual_pitch;
  // Memory to pull into the cache on the way, at most `prefetch_step` bytes per step of depth.
  const char* prefetch;
  int64_t prefetch_step;
};

inline constexpr int kMaxTileVectors = 4;
inline constexpr int kMaxTileRows = 8;

struct GemmKernels {
  int64_t lanes;
  int64_t panel_width;  // In floats; only a matrix's last panel may be narrower.
  // Both are indexed by the tile's width in vectors less one; `strips` then by its rows less one.
  int64_t tile_rows[kMaxTileVectors];
  void (*strips[kMaxTileVectors][kMaxTileRows])(const GemmStrip&);
};

// Rows of B, to become those from `first_row` on of panels that are `packed_depth` deep.
struct PackBlock {
  const void* source;
  int64_t depth_step;
  int64_t column_step;
  int64_t depth;
  int64_t columns;
  float* packed;
  int64_t packed_depth;
  int64_t first_row;
};

struct PackKernels {
  ByType<void (*)(const PackBlock&)> pack;
};

// sums = A * B, for a few rows of A.
struct GemvBlock {
  const float* const* a;
  int64_t rows;
  const void* b;
  int64_t b_pitch;  // Along the axis that is not contiguous.
  int64_t depth;
  int64_t columns;
  float* sums;
  int64_t sums_pitch;  // Whole vectors.
};

struct GemvKernels {
  // Named for what is contiguous in B.
  ByType<void (*)(const GemvBlock&)> by_rows;
  ByType<void (*)(const GemvBlock&)> by_columns;
  void (*finish_row)(const float* sums, const Epilogue&, float* output, int64_t count);
};

// What a 32-bit word of a packed B holds: one column's values at this many successive depths,
// from the low bits up. Two float16 depths lie a vector apart instead, as the hardware widens them.
enum WordFormat : uint8_t {
  kOneFloat32,
  kTwoFloat16,
  kTwoBFloat16,
  kFourUInt8,
  kEightUInt4,
  kWordFormatCount
};

inline constexpr int kValuesPerWord[kWordFormatCount] = {1, 2, 2, 4, 8};

// A packed B: a row of panels, each [word_rows][width]. The scales and zeros of codes are panels
// too, each [blocks][width].
struct Panels {
  WordFormat format = kOneFloat32;
  int64_t columns = 0;
  int64_t word_rows = 0;
  int64_t blocks = 1;
  FloatType scale_type = kFloat32;
  FloatType zero_type = kFloat32;
  const uint32_t* words = nullptr;
  const void* scales = nullptr;
  const void* zeros = nullptr;  // Null for the middle code.
};

struct PanelKernels {
  // One row of A as `multiply` wants it: a float per value of a column, and then one per block.
  void (*stage_row)(const Panels&, const float* row, int64_t depth, float* staged);
  // The row times some panels, to whole vectors of sums. `sums` is that of panel 0.
  void (*multiply)(const Panels&, const float* staged, int64_t first_panel, int64_t end_panel,
                   float* sums);
  // Some word rows of one panel, as float32.
  void (*widen)(const Panels&, int64_t panel, int64_t first_row, int64_t end_row, float* wide);
};

// A sliding window along one axis.
struct SlidingAxis {
  int64_t input;
  int64_t output;
  int64_t window;
  int64_t stride;
  int64_t dilation;
  int64_t pad_begin;
};

// Some output rows and channels of one image in a channels-last depthwise convolution. Pointers
// are those of the image's first pixel, at the first of the channels.
struct DepthwiseBlock {
  SlidingAxis down;
  SlidingAxis across;
  int64_t first_row;
  int64_t end_row;
  int64_t channels;
  const float* input;
  int64_t input_pitch;
  const float* weights;  // [vector of channels][row][column][lane]
  const float* bias;
  const float* residual;
  int64_t residual_pitch;
  const Bounds* bounds;
  float* output;
  int64_t output_pitch;
};

// The transforms of Winograd's method, for output tiles of `size` squared and 3x3 windows. A tile
// reads (size + 2) squared pixels, which become as many points. Channels are contiguous.
struct WinogradOutput {
  const float* points;
  int64_t point_pitch;
  int64_t channels;
  int64_t rows;  // Those of the tile that lie in the image.
  int64_t columns;
  const float* bias;
  const float* residual;
  int64_t residual_row_pitch;
  int64_t residual_pitch;
  const Bounds* bounds;
  float* output;
  int64_t output_row_pitch;
  int64_t output_pitch;
};

// How much each input channel counts, in the filter that weighs it most and in the one that weighs
// it least.
struct ChannelGains {
  const float* most;
  const float* least;
};

// The largest absolute values of an input tile times their gains, over all channels. NaN wins.
struct TileMagnitudes {
  float largest;       // By the most gains.
  float middle[2][2];  // By the least, of the pixels in rows and columns 2 and 3.
};

inline constexpr int64_t kFetchedTaps = 3;
inline constexpr int64_t kSmallImageTiles = 4;

// The sums of one image's tiles at all points, for a vector of filters and some channels.
struct SmallImageProduct {
  const float* taps;  // [channel][tap][lane]. As much again is fetched from behind them.
  int64_t depth;
  const float* inputs;
  int64_t input_tile_pitch;
  int64_t input_point_pitch;
  float* sums;  // The points lie a panel's width apart.
  int64_t sums_tile_pitch;
  bool accumulate;
};

struct WinogradKernels {
  int64_t size;
  // From 9 blocks of `count` floats, one per tap, to one block per point. On the way it fetches
  // the kFetchedTaps blocks that follow them.
  void (*transform_weights)(const float* taps, int64_t count, int64_t point_pitch, float* points);
  // The points lie `channels` apart.
  TileMagnitudes (*transform_input)(const float* const* pixels, int64_t channels,
                                    ChannelGains gains, float* points);
  // The largest absolute value of one pixel, times the gains.
  float (*pixel_magnitude)(const float* pixel, int64_t channels, const float* gains);
  void (*transform_output)(const WinogradOutput&);
  void (*multiply_taps)(const SmallImageProduct&);  // Null where it does not pay.
};

// Rows of contiguous elements. Here and below, an output may be an input.
struct UnaryBlock {
  const void* input;
  int64_t input_pitch;
  void* output;
  int64_t output_pitch;
  int64_t rows;
  int64_t columns;
  const float* parameters;  // The operator's attributes, in order.
  bool is_far;              // The elements are part of tensors too large for the nearer caches.
};

using UnaryKernel = void (*)(const UnaryBlock&);

// `step` is 1, or 0 to repeat one value.
struct Stream {
  const void* data;
  int64_t step;
};

// For an operator of two or three inputs.
using ZipKernel = void (*)(const Stream* inputs, const float* parameters, void* output,
                           int64_t count, bool is_far);

using ConvertKernel = void (*)(const void* input, void* output, int64_t count, bool is_far);

template <typename Kernel>
struct Named {
  const char* op;  // Null ends a list.
  ByType<Kernel> kernels;
};

// Between float32 and an integer type, by the rules of the cast operator.
struct IntegerConversion {
  void (*to_float)(const void* input, void* output, int64_t count);
  void (*from_float)(const void* input, void* output, int64_t count);
};

// Bytes that stand for (byte - zero) * scale. To encode, the zero must pass ops::IsZeroPoint.
struct QuantizationParameters {
  float scale;
  float zero;
  bool is_signed;
};

struct IntegerKernels {
  IntegerConversion int8;
  IntegerConversion uint8;
  IntegerConversion int32;
  void (*quantize)(const float* input, QuantizationParameters, uint8_t* output, int64_t count);
  void (*dequantize)(const uint8_t* input, QuantizationParameters, float* output, int64_t count);
  // The three parameters are those of a, b and the output, whose scale must be 1.
  void (*add)(const uint8_t* a, const uint8_t* b, const QuantizationParameters* parameters,
              uint8_t* output, int64_t count);
};

// Rows of A times one panel of signed B, summed exactly in int32. Depth is counted in
// words of 32 bits, which hold several values. Offsets count bytes, and pitches elements.
struct IntegerStrip {
  enum Result : uint8_t { kSums, kFloats, kBytes };

  const uint8_t* const* rows;
  int64_t row_count;
  const Segment* segments;
  int64_t segment_count;
  const int32_t* panel;  // Depth by columns, the columns padded to whole vectors.
  int64_t columns;
  // real = clamp((start + product) * scale + bias + residual). These three are padded too.
  const int32_t* starts;
  const float* scales;
  const float* biases;
  const float* residual;  // May be null.
  int64_t residual_pitch;
  Bounds bounds;
  Result result;
  QuantizationParameters quantization;
  void* output;
  int64_t output_pitch;
  const char* prefetch;
  int64_t prefetch_step;
};

struct IntegerGemmKernels {
  int64_t tile_rows;
  void (*of_halves)(const IntegerStrip&);  // A word is two values of 16 bits.
  void (*of_bytes)(const IntegerStrip&);   // Four bytes. Null, or only if HasByteProducts().
  bool has_signed_bytes;                   // In A. Otherwise its values are unsigned.
};

struct ElementwiseKernels {
  const Named<UnaryKernel>* unary;
  const Named<ZipKernel>* zip;
  ZipKernel multiply_add;  // float32 only. Its parameters are the bounds of the result.
  ByType<ByType<ConvertKernel>> convert;  // By the output's type, then the input's.
};

// Null pointers leave their term out.
struct NormRow {
  const void* input;
  const void* residual;  // RMS norm only: input + residual goes to `sum`, and is normalised.
  void* sum;
  const float* weight;
  const float* bias;  // Layer norm only.
  float epsilon;
  void* output;
  int64_t count;
};

// The heads of one token. If its pairs are interleaved, the tables have an entry per element, with
// the sine negated for the first of each pair.
struct RopeToken {
  const void* input;
  int64_t input_pitch;
  void* output;
  int64_t output_pitch;
  int64_t heads;
  int64_t pairs;
  bool interleaved;
  const float* cosines;
  const float* sines;
};

struct NormKernels {
  // Half types need `count` floats of scratch.
  ByType<void (*)(const void* input, void* output, float* scratch, int64_t count)> softmax;
  // A softmax in place, but for the division by the sum, which it gives. `addends` may be null.
  float (*exponentials)(float* row, const float* addends, int64_t count);
  // output = input * factor. Gives whether all of that is finite.
  bool (*scale)(const float* input, float factor, float* output, int64_t count);
  ByType<void (*)(const NormRow&)> layer_norm;
  ByType<void (*)(const NormRow&)> rms_norm;
  ByType<void (*)(const RopeToken&)> rope;
  // One row, whose tables have an entry per element.
  ByType<void (*)(const void* input, const void* cos, const void* sin, void* output, int64_t pairs)>
      rotate_halves;
};

struct RowKernels {
  float (*sum)(const float* input, int64_t count);
  // NaN wins.
  float (*largest)(const float* input, int64_t count);
  float (*smallest)(const float* input, int64_t count);
  void (*sum_columns)(const float* input, int64_t pitch, int64_t rows, int64_t columns,
                      float* sums);
  // Combine the channels of several pixels into those of one.
  void (*max_pixels)(const float* const* pixels, int64_t count, int64_t channels, float* output);
  void (*mean_pixels)(const float* const* pixels, int64_t count, int64_t channels, float divisor,
                      float* output);
};

struct Microkernels {
  const char* name;
  const GemmKernels* gemm;
  const PackKernels* pack;
  const GemvKernels* gemv;
  const ElementwiseKernels* elementwise;
  const NormKernels* norms;
  const RowKernels* rows;
  void (*depthwise)(const DepthwiseBlock&);
  const WinogradKernels* winograd_2;
  const WinogradKernels* winograd_4;
  const IntegerKernels* integers;
  const IntegerGemmKernels* integer_gemm;
  const PanelKernels* panels;  // By WordFormat.
};

// The table for this CPU, chosen once.
const Microkernels& Simd();
// Whether the CPU has AVX-512 VNNI or Arm's dot product, and INFINI_CPU_DOT is not 0.
bool HasByteProducts();

}  // namespace infini::cpu
