// Group and instance norms, with channels first or last: one pass for the moments of pieces of each
// channel, which meet in float64, and one that scales and shifts.
#include <cmath>
#include <span>

#include "infini/ops/schemas/convolution.h"
#include "infini/ops/schemas/normalization.h"
#include "kernels/cpu/elementwise/activation.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/movement/copy.h"
#include "ops/host/parallel.h"

namespace infini::cpu {
namespace {

// The input is dense, or has its channels last.
class GroupNorm {
 public:
  explicit GroupNorm(const Problem& problem)
      : images_(problem.output().shape()[0]),
        channels_(problem.output().shape()[1]),
        pixels_(ops::SpatialAxes(problem.output().layout).count()),
        group_channels_(problem.attributes.GetInt("groups") > 0
                            ? channels_ / problem.attributes.GetInt("groups")
                            : 1),
        is_planar_(problem.input(0).layout.Satisfies(Access::kDense)),
        pixel_pitch_(problem.input(0).layout.PixelPitch()),
        piece_pixels_(is_planar_ ? 2048 : 64),
        pieces_(CeilDivide(pixels_, piece_pixels_)),
        epsilon_(problem.attributes.GetFloat("eps")),
        threads_(problem.threads),
        finish_(problem, {1},
                {problem.input(0), PerChannel(problem), PerChannel(problem), PerChannel(problem)},
                [](const ops::Expressions& x) {
                  return (x[0] - x[1]).With("multiply_add", {x[2], x[3]});
                }) {}

  size_t workspace_bytes() const {
    return FloatBytes(images_ * channels_ * (kTerms + pieces_ * (sizeof(Moments) / sizeof(float))));
  }

  void operator()(const Arguments& arguments) const {
    const int64_t count = images_ * channels_;
    auto* terms = static_cast<float*>(arguments.workspace);
    auto* moments = reinterpret_cast<Moments*>(terms + kTerms * count);
    FindMoments(arguments.input<float>(0), moments);
    for (int64_t first = 0; first < count; first += group_channels_) {
      const auto [mean, variance] = Combine(moments, first);
      // The mean comes in two parts, since one float cannot hold it when it dwarfs the spread.
      const auto rough_mean = static_cast<float>(mean);
      for (int64_t index = first; index < first + group_channels_; ++index) {
        const auto parameter = [&](size_t input) {
          return arguments.input<float>(input)[index % channels_];
        };
        const double scale = parameter(schema::GroupNorm::kWeight) / std::sqrt(variance + epsilon_);
        const double rest = mean == rough_mean ? 0 : (mean - rough_mean) * scale;
        terms[index] = rough_mean;
        terms[count + index] = static_cast<float>(scale);
        terms[2 * count + index] = static_cast<float>(parameter(schema::GroupNorm::kBias) - rest);
      }
    }
    finish_.Run({arguments.inputs[0], terms, terms + count, terms + 2 * count}, arguments);
  }

 private:
  static constexpr int64_t kTerms = 3;  // What is subtracted, the scale and the shift.

  static ops::Operand PerChannel(const Problem& problem) {
    Sizes shape(problem.output().layout.rank(), 1);
    std::copy_n(problem.output().shape().begin(), 2, shape.begin());
    return {rt::DataType::kFloat32, Layout::Dense(shape)};
  }

  int64_t PixelsOf(int64_t piece) const {
    return std::min(piece_pixels_, pixels_ - piece * piece_pixels_);
  }

  // The moments are [images][pieces][channels].
  void FindMoments(const float* input, Moments* moments) const {
    const ReductionKernels& kernels = *Simd().reductions;
    const int64_t tasks = images_ * pieces_ * (is_planar_ ? channels_ : 1);
    const auto compute = [&](int64_t task, int64_t end, int) {
      for (; task < end; ++task) {
        const int64_t piece = task % pieces_;
        const int64_t plane = task / pieces_;
        const int64_t pixel = plane * pixels_ + piece * piece_pixels_;
        if (is_planar_) {
          moments[(plane / channels_ * pieces_ + piece) * channels_ + plane % channels_] =
              kernels.moments_of_row(input + pixel, PixelsOf(piece));
        } else {
          kernels.moments_of_columns(input + pixel * pixel_pitch_, pixel_pitch_, PixelsOf(piece),
                                     channels_, moments + task * channels_);
        }
      }
    };
    ops::ParallelRanges(threads_, tasks, PixelsOf(0) * (is_planar_ ? 1 : channels_), compute);
  }

  // The mean and the variance of the group that starts at this channel, counting through the
  // images.
  std::pair<double, double> Combine(const Moments* moments, int64_t first) const {
    moments += first / channels_ * pieces_ * channels_ + first % channels_;
    const double origin = moments->centre;
    double sum = 0;
    double squares = 0;
    for (int64_t piece = 0; piece < pieces_; ++piece) {
      const auto pixels = static_cast<double>(PixelsOf(piece));
      for (const Moments& own : std::span(moments + piece * channels_, group_channels_)) {
        const double shift = own.centre - origin;
        sum += own.sum + pixels * shift;
        squares += own.squares + shift * (2 * own.sum + pixels * shift);
      }
    }
    const auto count = static_cast<double>(pixels_ * group_channels_);
    const double variance = (squares - sum * sum / count) / count;
    return {origin + sum / count, variance < 0 ? 0 : variance};
  }

  int64_t images_;
  int64_t channels_;
  int64_t pixels_;
  int64_t group_channels_;
  bool is_planar_;
  int64_t pixel_pitch_;
  int64_t piece_pixels_;
  int64_t pieces_;
  double epsilon_;
  int threads_;
  FinishingPass finish_;
};

PreparedKernel PrepareGroupNorm(const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const bool fits = input.Satisfies(Access::kDense) || input.Satisfies(Access::kChannelsLast);
  return PrepareInLayouts(problem, fits ? input : Layout::Dense(input.shape),
                          problem.output().layout, [](const Problem& laid_out) {
                            const GroupNorm norm(laid_out);
                            return PreparedKernel{norm, norm.workspace_bytes()};
                          });
}

Support SupportsGroupNorm(const Signature& /*signature*/) {
  return {.inputs = {Access::kAnyStrides, Access::kDense, Access::kDense}};
}

}  // namespace

void AddGroupNorm(KernelList& list) {
  list.AddWidening(schema::GroupNorm::kName, "vector", SupportsGroupNorm, PrepareGroupNorm);
}

}  // namespace infini::cpu
