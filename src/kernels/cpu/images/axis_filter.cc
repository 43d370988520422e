#include "kernels/cpu/images/axis_filter.h"

#include "base/arithmetic.h"
#include "infini/ops/strides.h"
#include "kernels/cpu/movement/copy.h"

namespace infini::cpu {

AxisFilter::AxisFilter(TapKernel kernel, rt::DataType dtype, const Shape& shape)
    : kernel_(kernel), dtype_(dtype), shape_(shape) {
  constexpr int64_t kFewestInnerBytes = 32;
  constexpr int64_t kScratchBytes = int64_t{24} * 1024;
  const auto size = static_cast<int64_t>(SizeOf(dtype));
  if (shape.inner * size >= kFewestInnerBytes) return;
  const int64_t sliding = shape.sliding.end - shape.sliding.begin;
  slides_ = sliding >= 16 * (shape.target_positions - sliding + 1) &&
            shape.source.position == shape.inner && shape.target.position == shape.inner;
  if (slides_) return;
  const int64_t vector = std::max<int64_t>(Simd().gemm->lanes, 4) * 4 / size;
  const int64_t line_bytes = (shape.source_positions + shape.target_positions) * shape.inner * size;
  batch_ = line_bytes * 2 * vector <= kScratchBytes ? 4 * vector : vector;
}

size_t AxisFilter::scratch_bytes() const {
  if (!transposes()) return 0;
  const int64_t positions = shape_.source_positions + shape_.target_positions;
  return RoundUp<size_t>(ops::ByteSize(CheckedMultiply(positions, shape_.inner * batch_), dtype_),
                         64);
}

// `lanes` is [positions][inner][count].
void AxisFilter::Transpose(bool is_inward, const void* lines, LinePitches pitches,
                           int64_t positions, int64_t count, void* lanes) const {
  const int64_t parts = pitches.position == shape_.inner ? 1 : shape_.inner;
  const int64_t rows = positions * shape_.inner / parts;
  const int64_t pitch = pitches.position == shape_.inner ? 1 : pitches.position;
  for (int64_t part = 0; part < parts; ++part) {
    const void* outer = ops::Advance(lines, dtype_, part);
    void* inner = ops::Advance(lanes, dtype_, part * count);
    CopyKernelFor(dtype_)(
        is_inward ? CopyBlock{outer, pitch, pitches.line, inner, parts * count, 1, rows, count}
                  : CopyBlock{inner, 1, parts * count, const_cast<void*>(outer), pitches.line,
                              pitch, count, rows});
  }
}

void AxisFilter::Slide(const Work& work, const void* source, void* target) const {
  const int64_t inner = shape_.inner;
  const auto compute = [&](int64_t first, int64_t positions, int64_t columns) {
    kernel_({source, inner, work.taps, work.ranges + first, positions,
             ops::Advance(target, dtype_, first * inner), inner, columns});
  };
  const auto [begin, end] = shape_.sliding;
  compute(0, begin, inner);
  compute(begin, 1, (end - begin) * inner);
  compute(end, work.positions - end, inner);
}

void AxisFilter::Run(const Work& work, void* scratch) const {
  for (int64_t line = 0; line < work.lines; line += batch_) {
    const void* source = ops::Advance(work.source, dtype_, line * shape_.source.line);
    void* target = ops::Advance(work.target, dtype_, line * shape_.target.line);
    if (slides_) {
      Slide(work, source, target);
      continue;
    }
    if (!transposes()) {
      kernel_({source, shape_.source.position, work.taps, work.ranges, work.positions, target,
               shape_.target.position, shape_.inner});
      continue;
    }
    const int64_t count = std::min(batch_, work.lines - line);
    const int64_t columns = shape_.inner * count;
    void* results = ops::Advance(scratch, dtype_, shape_.source_positions * columns);
    Transpose(true, source, shape_.source, shape_.source_positions, count, scratch);
    kernel_({scratch, columns, work.taps, work.ranges, work.positions, results, columns, columns});
    Transpose(false, target, shape_.target, work.positions, count, results);
  }
}

}  // namespace infini::cpu
