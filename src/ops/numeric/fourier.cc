// The discrete Fourier transform, in O(n log n) time for every length.
#include <algorithm>
#include <bit>
#include <complex>
#include <numbers>
#include <span>

#include "base/arithmetic.h"
#include "infini/ops/schemas/numeric.h"
#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/host/strided_loop.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

using Complex = std::complex<double>;

// The standard operator also mends infinities, at several times the cost.
Complex Times(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

Complex ClockwiseTurn(int64_t numerator, int64_t denominator) {
  const double share = static_cast<double>(numerator) / static_cast<double>(denominator);
  return std::polar(1.0, -2 * std::numbers::pi * share);
}

// A length that is no power of two becomes a convolution with a chirp, by Bluestein's method.
class FourierTransform {
 public:
  explicit FourierTransform(int64_t length) {
    const bool is_direct = std::has_single_bit(static_cast<uint64_t>(length));
    capacity_ = static_cast<int64_t>(std::bit_ceil(
        static_cast<uint64_t>(is_direct ? length : CheckedMultiply(length, 4) / 2 - 1)));
    roots_.reserve(capacity_ / 2);
    for (int64_t k = 0; k < capacity_ / 2; ++k) {
      roots_.push_back(ClockwiseTurn(k, capacity_));
    }
    if (is_direct) return;
    filter_.resize(capacity_);
    for (int64_t k = 0, square = 0; k < length; square = (square + 2 * k++ + 1) % (2 * length)) {
      chirp_.push_back(ClockwiseTurn(square, 2 * length));
      filter_[k] = filter_[(capacity_ - k) % capacity_] =
          std::conj(chirp_[k]) / static_cast<double>(capacity_);
    }
    TransformPowerOfTwo(filter_);
  }

  int64_t capacity() const { return capacity_; }

  // In place. `data` has capacity() entries, with zeros after the signal.
  void Run(std::span<Complex> data) const {
    if (chirp_.empty()) return TransformPowerOfTwo(data);
    std::ranges::transform(chirp_, data, data.begin(), Times);
    TransformPowerOfTwo(data);
    for (int64_t k = 0; k < capacity_; ++k) {
      data[k] = std::conj(Times(data[k], filter_[k]));
    }
    TransformPowerOfTwo(data);
    for (size_t k = 0; k < chirp_.size(); ++k) {
      data[k] = Times(std::conj(data[k]), chirp_[k]);
    }
  }

 private:
  void TransformPowerOfTwo(std::span<Complex> data) const {
    for (int64_t i = 1, reversed = 0; i < capacity_; ++i) {
      int64_t bit = capacity_ / 2;
      for (; (reversed & bit) != 0; bit /= 2) {
        reversed ^= bit;
      }
      reversed |= bit;
      if (i < reversed) std::swap(data[i], data[reversed]);
    }
    for (int64_t half = 1; half < capacity_; half *= 2) {
      const int64_t root_step = capacity_ / (2 * half);
      for (int64_t start = 0; start < capacity_; start += 2 * half) {
        for (int64_t k = 0; k < half; ++k) {
          const Complex odd = Times(data[start + half + k], roots_[k * root_step]);
          data[start + half + k] = data[start + k] - odd;
          data[start + k] += odd;
        }
      }
    }
  }

  int64_t capacity_;
  std::vector<Complex> roots_;
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;
};

size_t SignalAxis(int64_t given, size_t rank) {
  const size_t axis = ResolveAxis(given, rank);
  if (axis + 1 == rank) Fail("axis {} holds the real and imaginary parts", given);
  return axis;
}

void FourierShape(Inference& inference) {
  const FourierSettings settings(inference.attributes);
  const Dims& input = inference.shape(0);
  if (input.size() < 2 || (input.back().Differs(1) && input.back().Differs(2))) {
    Fail("input must end in an axis of 1 if real, or of 2 if complex, but is {}", ToString(input));
  }
  RequireOneNumber(inference, schema::Dft::kAxis);
  const Dim length = SizeOperand(inference, schema::Dft::kLength, 1);
  const std::optional<Sizes> axis = inference.numbers(schema::Dft::kAxis);
  Dims& shape = inference.output().shape.emplace(axis ? input : UnknownDims(input.size()));
  shape.back() = settings.takes_half_spectrum() ? 1 : 2;
  if (!axis) return;
  shape[SignalAxis((*axis)[0], input.size())] =
      settings.gives_half_spectrum() ? length.FloorDivide(2) + 1 : length;
}

// Where one signal lies in an operand.
struct Signal {
  int64_t length;
  int64_t step;
  int64_t parts;
  int64_t part_step;

  Signal(const Layout& layout, size_t axis)
      : length(layout.shape[axis]),
        step(layout.strides[axis]),
        parts(layout.shape.back()),
        part_step(layout.strides.back()) {}
};

struct FourierKernel {
  FourierSettings settings;
  DataType dtype;
  int64_t length;
  Signal input;
  Signal output;
  FourierTransform transform;

  // The inverse is the forward transform between two conjugations.
  void Run(const void* source, void* target, std::span<Complex> data) const {
    const int64_t read =
        std::min(input.length, settings.takes_half_spectrum() ? length / 2 + 1 : length);
    std::ranges::fill(data, 0);
    for (int64_t k = 0; k < read; ++k) {
      const auto part = [&](int64_t index) {
        if (index >= input.parts) return 0.0;
        return LoadOne<double>(dtype, source, k * input.step + index * input.part_step);
      };
      data[k] = {part(0), settings.is_inverse ? -part(1) : part(1)};
      if (settings.takes_half_spectrum() && k > 0 && 2 * k < length) {
        data[length - k] = std::conj(data[k]);
      }
    }
    transform.Run(data);
    for (int64_t k = 0; k < output.length; ++k) {
      const Complex value =
          settings.is_inverse ? std::conj(data[k]) / static_cast<double>(length) : data[k];
      const std::array parts = {value.real(), value.imag()};
      Store(dtype, target, k * output.step, output.part_step, output.parts, parts.data());
    }
  }
};

PreparedKernel PrepareFourier(const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const Layout& output = problem.output().layout;
  const size_t axis = SignalAxis(problem.input(schema::Dft::kAxis).values[0], input.rank());
  const int64_t length = problem.input(schema::Dft::kLength).values[0];
  const auto kernel = std::make_shared<const FourierKernel>(
      FourierKernel{FourierSettings(problem.attributes), problem.output().dtype, length,
                    Signal(input, axis), Signal(output, axis), FourierTransform(length)});
  const auto starts = [&](const Layout& layout) {
    return layout.Axes(0, layout.rank() - 1).WithoutAxis(axis);
  };
  const StridedLoop signals({starts(output), starts(input)});
  const int64_t capacity = kernel->transform.capacity();

  const auto run = [=, threads = problem.threads](const Arguments& arguments) {
    ParallelRanges(threads, signals.count(), 8 * capacity,
                   [&](int64_t begin, int64_t end, int worker) {
                     const std::span data(
                         static_cast<Complex*>(arguments.workspace) + worker * capacity, capacity);
                     signals.ForEachElement(begin, end, [&](const StridedLoop::Offsets& at) {
                       kernel->Run(Advance(arguments.inputs[0], kernel->dtype, at[1]),
                                   Advance(arguments.outputs[0], kernel->dtype, at[0]), data);
                     });
                   });
  };
  return {run,
          ByteSize(CheckedMultiply(capacity, int64_t{2} * problem.threads), DataType::kFloat64)};
}

}  // namespace

void DefineFourier(Definitions& definitions) {
  definitions.push_back({
      .name = schema::Dft::kName,
      .summary = "The Fourier transform along an axis, which is cut or padded to length. The last "
                 "axis holds the real and imaginary parts. With one_sided, the spectrum is only "
                 "the first half and the signal is real.",
      .inputs = schema::Dft::Inputs(),
      .attributes = {{"inverse", false}, {"one_sided", false}},
      .type_rule = UniformType(TypeClass::kFloat),
      .shape_rule = FourierShape,
      .reference = PrepareFourier,
      .is_internal = true,
  });
}

}  // namespace infini::ops
