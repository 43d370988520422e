// Reading images at computed places. Each place is a list of pixels, whose channels go in the
// lanes.
#include <cmath>

#include "infini/ops/schemas/convolution.h"
#include "infini/ops/schemas/vision.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/movement/copy.h"
#include "ops/host/elements.h"
#include "ops/host/parallel.h"

namespace infini::cpu {
namespace {

constexpr int64_t kSampledTaps = 512;

// For images of up to three axes.
template <typename Real>
PreparedKernel PrepareGridSampleOf(const Problem& problem) {
  constexpr int64_t kMostTapsPerPixel = 64;
  constexpr int64_t kBatch = 64;
  const Layout& input = problem.input(0).layout;
  const Layout& output = problem.output().layout;
  return {[=, settings = ops::GridSettings(problem.attributes), image = ops::SpatialAxes(input),
           per_image = ops::SpatialAxes(output).count(), pitch = output.PixelPitch(),
           kernel = Simd().taps->weighted_sum[static_cast<int>(problem.output().dtype)],
           threads = problem.threads](const Arguments& arguments) {
    const auto rank = static_cast<int64_t>(image.rank());
    const auto list_taps = [&](int64_t pixel, Tap* taps) {
      const Real* coordinate = arguments.input<Real>(schema::GridSample::kGrid) + pixel * rank;
      taps[0] = {0, 1};
      int64_t count = 1;
      for (int64_t axis = rank - 1; axis >= 0; --axis) {
        const ops::AxisSamples samples =
            settings.SamplesAt(*coordinate++, image.shape[axis], image.strides[axis]);
        // A coordinate that is NaN makes NaN of the fill value too.
        if (count == 0 && samples.count > 0 && std::isnan(samples.weights[0]))
          taps[count++] = {0, 1};
        for (int64_t k = samples.count - 1; k >= 0; --k) {
          for (int64_t i = 0; i < count; ++i) {
            taps[k * count + i] = {taps[i].index + samples.offsets[k],
                                   taps[i].weight * samples.weights[k]};
          }
        }
        count *= samples.count;
      }
      return count;
    };
    const auto compute = [&](int64_t pixel, int64_t end, int) {
      std::array<Tap, kSampledTaps> taps;
      std::array<TapRange, kBatch> ranges;
      while (pixel < end) {
        const int64_t index = pixel / per_image;
        const int64_t most = std::min({kBatch, end - pixel, (index + 1) * per_image - pixel});
        int64_t count = 0;
        for (int64_t used = 0; count < most && used + kMostTapsPerPixel <= kSampledTaps; ++count) {
          ranges[count] = {used, list_taps(pixel + count, &taps[used])};
          used += ranges[count].count;
        }
        kernel({arguments.input<Real>(0) + index * input.strides[0], 1, taps.data(), ranges.data(),
                count, arguments.output<Real>() + pixel * pitch, pitch, input.shape[1]});
        pixel += count;
      }
    };
    ops::ParallelRanges(threads, output.shape[0] * per_image, 32 + input.shape[1], compute);
  }};
}

Support SupportsGridSample(const Signature& signature) {
  const std::optional<ops::Dims>& shape = signature.inputs[0].value().shape;
  if (!shape || shape->size() > 5) return Support::Decline("needs an image of up to three axes");
  return {.inputs = {Access::kAnyStrides, Access::kDense}, .outputs = {Access::kChannelsLast}};
}

// The taps of one bin, which go to the kernel whenever the list is full.
class BinTaps {
 public:
  BinTaps(TapKernel kernel, const void* image, void* output, int64_t channels)
      : kernel_(kernel), block_{image, 1, taps_.data(), &range_, 1, output, 0, channels} {}

  void Add(int64_t offset, double weight) {
    if (range_.count == kSampledTaps) Flush(1);
    taps_[range_.count++] = {offset, weight};
  }

  void Flush(double divisor) {
    range_.divisor = divisor;
    kernel_(block_);
    block_.accumulates = true;
    range_.count = 0;
  }

 private:
  std::array<Tap, kSampledTaps> taps_;
  TapRange range_{0, 0};
  TapKernel kernel_;
  TapBlock block_;
};

void AverageBin(const ops::RoiBins::Bin& bin, BinTaps& taps) {
  const int64_t down = bin.rows.samples;
  const int64_t across = bin.columns.samples;
  for (int64_t i = 0; i < down; ++i) {
    const ops::BinAxis::Neighbours y = bin.rows.Around(i);
    for (int64_t j = 0; j < across; ++j) {
      const ops::BinAxis::Neighbours x = bin.columns.Around(j);
      for (const int corner : {0, 1, 2, 3}) {
        taps.Add(y.offsets[corner / 2] + x.offsets[corner % 2],
                 y.weights[corner / 2] * x.weights[corner % 2]);
      }
    }
  }
  taps.Flush(static_cast<double>(std::max<int64_t>(down * across, 1)));
}

template <typename Real>
PreparedKernel PrepareRoiPoolOf(const Problem& problem) {
  const Layout& output = problem.output().layout;
  return {[=, bins = ops::RoiBins(problem), pitch = output.PixelPitch(),
           type = static_cast<int>(problem.output().dtype),
           threads = problem.threads](const Arguments& arguments) {
    const int64_t channels = output.shape[1];
    const int64_t width = output.shape[3];
    const int64_t per_region = output.shape[2] * width;
    const auto compute = [&](int64_t index, int64_t end, int) {
      for (; index < end; ++index) {
        const ops::RoiBins::Bin bin =
            bins.At(arguments.input<Real>(schema::RoiPool::kRegions),
                    arguments.input<int64_t>(schema::RoiPool::kImages), index / per_region,
                    index % per_region / width, index % width);
        const auto& [fault, culprit, offset, rows, columns] = bin;
        if (fault != ops::RoiBins::Fault::kNone) bins.Refuse(fault, culprit);
        const bool takes_cells = bins.mode() == ops::RoiMode::kCells &&
                                 rows.FirstCell() < rows.EndCell() &&
                                 columns.FirstCell() < columns.EndCell();
        BinTaps taps(takes_cells ? Simd().taps->largest[type] : Simd().taps->weighted_sum[type],
                     arguments.input<Real>(0) + offset, arguments.output<Real>() + index * pitch,
                     channels);
        if (bins.mode() == ops::RoiMode::kAverage) {
          AverageBin(bin, taps);
          continue;
        }
        for (int64_t y = rows.FirstCell(), bottom = rows.EndCell(); y < bottom; ++y) {
          for (int64_t x = columns.FirstCell(), right = columns.EndCell(); x < right; ++x) {
            taps.Add(y * rows.stride + x * columns.stride, 1);
          }
        }
        taps.Flush(1);  // A bin without cells is an empty sum.
      }
    };
    ops::ParallelRanges(threads, output.shape[0] * per_region, 64 + 4 * channels, compute);
  }};
}

Support SupportsRoiPool(const Signature& signature) {
  if (ops::RoiModeOf(signature.attributes) == ops::RoiMode::kMax)
    return Support::Decline("does not take the largest of weighted corners");
  return {.outputs = {Access::kChannelsLast}};
}

// An image in another order is copied to channels-last, unless little of it is read.
PreparedKernel PrepareSampler(std::string_view op, const Problem& problem) {
  constexpr int64_t kSparseShare = 16;
  const Layout& image = problem.input(0).layout;
  const Layout& output = problem.output().layout;
  const bool is_ready = image.Satisfies(Access::kChannelsLast);
  if (!is_ready && output.count() < image.count() / kSparseShare)
    return PrepareOnReference(op, problem);
  const auto prepare = [&](const Problem& laid_out) {
    return ops::WithRealType(problem.output().dtype, [&]<typename Real>(Real) {
      return op == schema::GridSample::kName ? PrepareGridSampleOf<Real>(laid_out)
                                             : PrepareRoiPoolOf<Real>(laid_out);
    });
  };
  return PrepareInLayouts(problem,
                          is_ready ? image : Layout::Dense(image.shape, Access::kChannelsLast),
                          output, prepare);
}

}  // namespace

void AddSamplers(KernelList& list) {
  for (const auto& [op, supports] : {std::pair{schema::GridSample::kName, &SupportsGridSample},
                                     {schema::RoiPool::kName, &SupportsRoiPool}}) {
    list.AddForAnyType(op, "vector", supports, std::bind_front(PrepareSampler, op));
  }
}

}  // namespace infini::cpu
