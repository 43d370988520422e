// The Fourier transform in float32, by Stockham's algorithm, with several signals in the lanes. A
// real signal of even length is transformed as a complex one of half that.
#include <cmath>
#include <numbers>

#include "base/arithmetic.h"
#include "infini/ops/schemas/numeric.h"
#include "infini/ops/strides.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/movement/copy.h"
#include "ops/host/parallel.h"

namespace infini::cpu {
namespace {

// Empty if the length has a larger prime factor than the butterflies take.
std::optional<Sizes> RadicesOf(int64_t length) {
  Sizes radices;
  for (int64_t radix = 3; radix <= kMaxRadix; radix += 2) {
    for (; length % radix == 0; length /= radix) {
      radices.push_back(radix);
    }
  }
  while (length % 2 == 0) {
    radices.push_back(length % 4 == 0 ? 4 : 2);
    length /= radices.back();
  }
  return length == 1 ? std::optional(radices) : std::nullopt;
}

// Appends e^(-2 pi i numerator / denominator), exactly at the quarter turns.
void AppendTurn(std::vector<float>& pairs, int64_t numerator, int64_t denominator) {
  const double angle =
      -2 * std::numbers::pi * static_cast<double>(numerator) / static_cast<double>(denominator);
  for (const double part : {std::cos(angle), std::sin(angle)}) {
    pairs.push_back(static_cast<float>(4 * numerator % denominator == 0 ? std::round(part) : part));
  }
}

// Signals come and go as [samples][parts], and are [samples][parts][signals] in between.
class FourierKernel {
 public:
  FourierKernel(const Problem& problem, size_t axis, int64_t length)
      : settings_(problem.attributes),
        input_(problem.input(0).layout),
        output_(problem.output().layout),
        axis_(axis),
        length_(length),
        is_halved_(input_.shape.back() == 1 && !settings_.is_inverse && length % 2 == 0),
        points_(is_halved_ ? length / 2 : length),
        width_(Simd().gemm->lanes),
        signals_(MergedAxes({Starts(input_), Starts(output_)}), 2, 1, width_),
        threads_(problem.threads) {
    width_ = std::min(width_, Starts(input_).count());
    int64_t rest = points_;
    const Sizes radices = RadicesOf(points_).value();
    for (const int64_t radix : radices) {
      Pass& pass = passes_.emplace_back(Pass{radix, rest / radix});
      for (int64_t index = 0; index < rest; ++index) {
        AppendTurn(pass.twiddles, index / radix * (index % radix), rest);
      }
      for (int64_t index = 0; index < radix; ++index) {
        AppendTurn(pass.roots, index, radix);
      }
      rest /= radix;
    }
    for (int64_t bin = 0; is_halved_ && bin <= points_; ++bin) {
      AppendTurn(real_twiddles_, bin, length_);
    }
  }

  size_t workspace_bytes() const {
    return FloatBytes(CheckedMultiply(buffer_floats(), 2 * threads_));
  }

  void Run(const Arguments& arguments) const {
    const auto compute = [&](int64_t begin, int64_t end, int worker) {
      float* front = static_cast<float*>(arguments.workspace) + 2 * worker * buffer_floats();
      signals_.ForEach(begin, end, [&](const BlockWalk::Block& block) {
        Read(arguments.input<float>(0) + block.offsets[0], block.columns, front);
        Write(Transform(front, front + buffer_floats(), block.columns), block.columns,
              arguments.output<float>() + block.offsets[1]);
      });
    };
    ops::ParallelRanges(threads_, signals_.count(), 4 * length_ * width_, compute);
  }

 private:
  struct Pass {
    int64_t radix;
    int64_t groups;
    std::vector<float> twiddles = {};
    std::vector<float> roots = {};
  };

  Layout Starts(const Layout& layout) const {
    return layout.Axes(0, layout.rank() - 1).WithoutAxis(axis_);
  }

  // With a cache line between the planes, whose size is often a power of two.
  int64_t plane_floats() const { return RoundUp<int64_t>((length_ + 2) * width_, 16) + 16; }
  int64_t buffer_floats() const { return 2 * plane_floats(); }

  static void CopyFloats(const CopyBlock& block) { CopyKernelFor(rt::DataType::kFloat32)(block); }

  // Fills the bins from `known` on with the conjugates of their mirror images.
  void Mirror(float* rows, int64_t known, int64_t count) const {
    for (int64_t bin = known; bin < length_; ++bin) {
      const float* mirror = rows + 2 * (length_ - bin) * count;
      std::copy_n(mirror, count, rows + 2 * bin * count);
      std::transform(mirror + count, mirror + 2 * count, rows + (2 * bin + 1) * count,
                     std::negate{});
    }
  }

  void Read(const float* input, int64_t count, float* rows) const {
    const int64_t parts = input_.shape.back();
    const int64_t wanted = settings_.takes_half_spectrum() ? length_ / 2 + 1 : length_;
    const int64_t samples = std::min(input_.shape[axis_], wanted);
    const int64_t slots = is_halved_ ? 1 : 2;  // Per sample.
    if (samples < wanted || parts < slots) std::fill_n(rows, wanted * slots * count, 0.0F);
    if (parts == 2 && input_.strides[axis_] == 2 && input_.strides.back() == 1) {
      CopyFloats({input, 1, signals_.step(0), rows, count, 1, 2 * samples, count});
    } else {
      for (int64_t part = 0; part < parts; ++part) {
        CopyFloats({input + part * input_.strides.back(), input_.strides[axis_], signals_.step(0),
                    rows + part * count, slots * count, 1, samples, count});
      }
    }
    if (settings_.takes_half_spectrum()) Mirror(rows, wanted, count);
  }

  // Gives whichever of the two buffers has the result. The inverse is the same transform with the
  // real and imaginary parts swapped.
  float* Transform(float* source, float* target, int64_t count) const {
    const int64_t plane = plane_floats();
    const auto plane_of = [&](int64_t part) {
      return (settings_.is_inverse ? 1 - part : part) * plane;
    };
    for (const int64_t part : {0, 1}) {
      CopyFloats(
          {source + part * count, 2 * count, 1, target + plane_of(part), count, 1, points_, count});
    }
    std::swap(source, target);
    int64_t columns = count;
    for (const Pass& pass : passes_) {
      Simd().fourier->pass({source, target, plane, pass.radix, pass.groups, columns,
                            pass.twiddles.data(), pass.roots.data()});
      columns *= pass.radix;
      std::swap(source, target);
    }
    if (is_halved_) {
      Simd().fourier->real_spectrum({source, plane, points_, count, real_twiddles_.data(), target});
      if (!settings_.is_one_sided) Mirror(target, points_ + 1, count);
      return target;
    }
    for (const int64_t part : {0, 1}) {
      CopyFloats(
          {source + plane_of(part), count, 1, target + part * count, 2 * count, 1, points_, count});
    }
    if (settings_.is_inverse)
      Simd().norms->scale[kFloat32](target, 1 / static_cast<float>(length_), target,
                                    2 * length_ * count);
    return target;
  }

  void Write(const float* rows, int64_t count, float* output) const {
    const int64_t samples = output_.shape[axis_];
    if (output_.shape.back() == 2 && output_.strides[axis_] == 2 && output_.strides.back() == 1)
      return CopyFloats({rows, 1, count, output, signals_.step(1), 1, count, 2 * samples});
    for (int64_t part = 0; part < output_.shape.back(); ++part) {
      CopyFloats({rows + part * count, 1, 2 * count, output + part * output_.strides.back(),
                  signals_.step(1), output_.strides[axis_], count, samples});
    }
  }

  ops::FourierSettings settings_;
  Layout input_;
  Layout output_;
  size_t axis_;
  int64_t length_;
  bool is_halved_;
  int64_t points_;  // Of the complex transform.
  int64_t width_;   // The most signals at a time.
  BlockWalk signals_;
  int threads_;
  std::vector<Pass> passes_;
  std::vector<float> real_twiddles_;
};

PreparedKernel PrepareFourier(const Problem& problem) {
  const int64_t length = problem.input(schema::Dft::kLength).values[0];
  if (!RadicesOf(length)) return PrepareOnReference(schema::Dft::kName, problem);
  const size_t axis =
      ops::ResolveAxis(problem.input(schema::Dft::kAxis).values[0], problem.input(0).layout.rank());
  const auto kernel = std::make_shared<const FourierKernel>(problem, axis, length);
  return {std::bind_front(&FourierKernel::Run, kernel), kernel->workspace_bytes()};
}

// A dense output keeps the two parts of each bin together, whatever the layout of the frames.
Support SupportsFourier(const Signature& /*signature*/) { return {.outputs = {Access::kDense}}; }

}  // namespace

void AddFourier(KernelList& list) {
  list.AddWidening(schema::Dft::kName, "stockham", SupportsFourier, PrepareFourier);
}

}  // namespace infini::cpu
