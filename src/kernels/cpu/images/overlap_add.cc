// Sums overlapping windows, in passes over taps that do not overlap. The sums go to an image that
// has room for every tap, from which the output is cut.
#include <cstring>
#include <numeric>

#include "base/arithmetic.h"
#include "infini/ops/schemas/vision.h"
#include "kernels/cpu/elementwise/map.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/movement/copy.h"

namespace infini::cpu {
namespace {

// The image with room for every tap and for the output, and where those two start along each axis.
struct Canvas {
  Sizes shape;
  Sizes first_tap;
  Sizes first_output;
  double count = 1;

  explicit Canvas(const Problem& problem) : shape(problem.output().shape()) {
    const Sizes& input = problem.input(0).shape();
    const size_t rank = shape.size() - 2;
    for (size_t axis = 0; axis < rank; ++axis) {
      const int64_t pad = problem.input(schema::OverlapAdd::kPads).values[axis];
      const int64_t reach = CheckedAdd(
          CheckedMultiply(input[1 + axis] - 1, problem.attributes.GetInts("strides")[axis]),
          CheckedMultiply(input[1 + rank + axis] - 1,
                          problem.attributes.GetInts("dilations")[axis]));
      first_tap.push_back(CheckedMultiply(std::min<int64_t>(pad, 0), -1));
      first_output.push_back(std::max<int64_t>(pad, 0));
      shape[1 + axis] = std::max(CheckedAdd(CheckedAdd(first_tap[axis], reach), 1),
                                 CheckedAdd(first_output[axis], shape[1 + axis]));
    }
    for (const int64_t size : shape) {
      count *= static_cast<double>(size);
    }
  }
};

PreparedKernel PrepareOverlapAdd(const Problem& problem) {
  const rt::DataType dtype = problem.output().dtype;
  const Layout& input = problem.input(0).layout;
  const Layout& output = problem.output().layout;
  const Canvas canvas(problem);
  // Far-flung taps would make the canvas much larger than either side.
  if (input.count() == 0 || canvas.count > 8 * static_cast<double>(input.count() + output.count()))
    return PrepareOnReference(schema::OverlapAdd::kName, problem);

  const size_t rank = output.rank() - 2;
  ops::AxisOrder order = Layout::Dense(Sizes(output.rank(), 1)).Order();
  if (input.strides.back() != 1) std::rotate(order.begin() + 1, order.end() - 1, order.end());
  const Layout sums = Layout::Dense(canvas.shape, order);
  Layout taps = input;  // Those of one pass, and their places in the sums.
  Layout places = input;
  places.strides[0] = sums.strides[0];
  places.strides.back() = sums.strides.back();
  Layout pass_taps = input.Axes(1 + rank, 1 + 2 * rank);  // Where each pass starts.
  Layout pass_places = pass_taps;
  int64_t first_tap = 0;
  int64_t first_output = 0;
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t stride = problem.attributes.GetInts("strides")[axis];
    const int64_t dilation = problem.attributes.GetInts("dilations")[axis];
    const int64_t window = pass_taps.shape[axis];
    const int64_t together =
        dilation > 1 ? 1 : (window <= stride ? window : std::gcd(window, stride));
    const int64_t pitch = sums.strides[1 + axis];
    taps.shape[1 + rank + axis] = together;
    places.strides[1 + axis] = input.shape[1 + axis] > 1 ? stride * pitch : 0;
    places.strides[1 + rank + axis] = pitch;
    pass_taps.shape[axis] = window / together;
    pass_taps.strides[axis] *= together;
    pass_places.strides[axis] = window > 1 ? together * dilation * pitch : 0;
    first_tap += canvas.first_tap[axis] * pitch;
    first_output += canvas.first_output[axis] * pitch;
  }
  places.shape = taps.shape;
  pass_places.shape = pass_taps.shape;

  const Map add([](const ops::Expressions& terms) { return terms[0] + terms[1]; },
                {{dtype, places}, {dtype, taps}}, places, problem.threads);
  const Copy cut(dtype, {output.shape, sums.strides}, output, problem.threads);
  const size_t bytes = ops::ByteSize(sums.count(), dtype);
  const auto run = [=](const Arguments& arguments) {
    std::memset(arguments.workspace, 0, bytes);
    for (int64_t pass = 0; pass < pass_taps.count(); ++pass) {
      void* target =
          ops::Advance(arguments.workspace, dtype, first_tap + pass_places.OffsetOf(pass));
      const std::array<const void*, 2> terms = {
          target, ops::Advance(arguments.inputs[0], dtype, pass_taps.OffsetOf(pass))};
      add.Run(terms.data(), target);
    }
    cut.Run(ops::Advance(arguments.workspace, dtype, first_output), arguments.outputs[0]);
  };
  return {run, bytes};
}

}  // namespace

void AddOverlapAdd(KernelList& list) {
  list.AddForAnyType(schema::OverlapAdd::kName, "vector", AnyStrides, PrepareOverlapAdd);
}

}  // namespace infini::cpu
