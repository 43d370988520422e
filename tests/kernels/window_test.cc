// Convolution and pooling.
#include <algorithm>
#include <cmath>
#include <map>

#include "kernels/kernel_check.h"

namespace infini::test {
namespace {

using Conv = KernelTest;
using Pool = KernelTest;

struct Geometry {
  ops::Ints input, kernel, strides, dilations, pads, output;

  explicit Geometry(size_t rank, int64_t widest_kernel = 3) : pads(2 * rank) {
    for (size_t axis = 0; axis < rank; ++axis) {
      kernel.push_back(RandomInt(1, widest_kernel));
      strides.push_back(RandomChoice({1, 1, 2, 3}));
      dilations.push_back(RandomChoice({1, 1, 1, 2}));
      const int64_t extent = (kernel[axis] - 1) * dilations[axis] + 1;
      pads[axis] = RandomChoice({0, extent / 2, extent / 2, extent});
      pads[rank + axis] = RandomChoice({0, extent / 2});
      const int64_t padding = pads[axis] + pads[rank + axis];
      input.push_back(std::max<int64_t>(extent - padding, 1) + RandomInt(0, rank == 3 ? 3 : 11));
      output.push_back((input[axis] + padding - extent) / strides[axis] + 1);
    }
  }

  ops::Attributes attributes() const {
    return {{"strides", strides}, {"dilations", dilations}, {"pads", pads}};
  }
};

Sizes Shape(int64_t first, int64_t second, const ops::Ints& spatial) {
  Sizes shape = {first, second};
  for (const int64_t size : spatial) {
    shape.push_back(size);
  }
  return shape;
}

// The definition of a convolution, written without any of the library's geometry.
std::vector<double> PlainConv(const Geometry& geometry, const Array& input, const Array& weight) {
  const std::vector<double> x = Values(input.view);
  const std::vector<double> w = Values(weight.view);
  const Sizes x_shape = input.view.shape();
  const Sizes w_shape = weight.view.shape();
  const int64_t taps = ops::Layout::Dense(geometry.kernel).count();
  const int64_t pixels = ops::Layout::Dense(geometry.output).count();
  const int64_t plane = ops::Layout::Dense(geometry.input).count();
  const int64_t group_outputs = w_shape[0] / (x_shape[1] / w_shape[1]);

  std::vector<double> y(x_shape[0] * w_shape[0] * pixels);
  for (int64_t pair = 0; pair < pixels * taps; ++pair) {
    int64_t pixel = pair / taps;
    int64_t tap = pair % taps;
    int64_t source = 0;
    int64_t stride = 1;
    bool is_inside = true;
    for (size_t axis = geometry.input.size(); axis-- > 0;) {
      const int64_t position = pixel % geometry.output[axis] * geometry.strides[axis] +
                               tap % geometry.kernel[axis] * geometry.dilations[axis] -
                               geometry.pads[axis];
      is_inside = is_inside && position >= 0 && position < geometry.input[axis];
      source += position * stride;
      stride *= geometry.input[axis];
      pixel /= geometry.output[axis];
      tap /= geometry.kernel[axis];
    }
    for (int64_t map = 0; is_inside && map < x_shape[0] * w_shape[0]; ++map) {
      const int64_t filter = map % w_shape[0];
      const int64_t first = map / w_shape[0] * x_shape[1] + filter / group_outputs * w_shape[1];
      for (int64_t channel = 0; channel < w_shape[1]; ++channel) {
        y[map * pixels + pair / taps] += x[(first + channel) * plane + source] *
                                         w[(filter * w_shape[1] + channel) * taps + pair % taps];
      }
    }
  }
  return y;
}

// Where the channels would leave half of the lanes empty, those hold pixels instead.
bool IsPlanar(const Geometry& geometry, int64_t channels) {
  const std::map<std::string_view, int64_t> lanes = {
      {"avx512", 16}, {"avx2", 8}, {"sse4", 4}, {"neon", 4}, {"portable", 1}};
  return geometry.kernel.size() <= 2 && 2 * channels <= lanes.at(ops::CpuInstructionSet()) &&
         ops::Layout::Dense(geometry.output).count() >= 32;
}

void CheckConv(const Geometry& geometry, int64_t groups, int64_t group_inputs,
               int64_t group_outputs, const std::string& family) {
  const int64_t batch = RandomInt(1, 2);
  const int64_t filters = groups * group_outputs;
  const Array input = RandomFloats(Shape(batch, groups * group_inputs, geometry.input));
  const Array weight = RandomFloats(Shape(filters, group_inputs, geometry.kernel));
  const int64_t depth = static_cast<int64_t>(weight.view.numel()) / filters;
  const bool is_depthwise = group_inputs == 1 && group_outputs == 1;
  const bool is_planar = IsPlanar(geometry, is_depthwise ? groups : group_outputs);
  KernelCase test{"conv",
                  geometry.attributes(),
                  {input, weight, std::nullopt, std::nullopt},
                  is_planar ? "planar" : family,
                  ProductTolerance(depth)};
  if (family.starts_with("winograd")) {
    test.allows_winograd = true;
    test.absolute *= 8;  // The transforms have coefficients of several times 1.
  }
  test.attributes.Set({"groups", groups});
  const auto activate = AddRandomActivation(test.attributes);

  std::vector<double> expected = PlainConv(geometry, input, weight);
  const size_t pixels = expected.size() / batch / filters;
  const auto maybe_add = [&](size_t index, const Sizes& shape, size_t repeats) {
    if (RandomInt(0, 1) == 0) return;
    const std::vector<double> addend = Values(test.inputs[index].emplace(RandomFloats(shape)).view);
    for (size_t i = 0; i < expected.size(); ++i) {
      expected[i] += addend[i / repeats % addend.size()];
    }
  };
  maybe_add(2, {filters}, pixels);
  maybe_add(3, Shape(batch, filters, geometry.output), 1);
  std::ranges::transform(expected, expected.begin(), activate);
  ASSERT_TRUE(AllClose(ReferenceResult(test), expected, 1e-10));
  CheckKernel(test, expected);
}

TEST_F(Conv, AnyGeometryInOneToThreeAxes) {
  for (int turn = 0; turn < 90; ++turn) {
    CheckConv(Geometry(turn % 3 + 1), 1, RandomChoice({1, 3, 8}), RandomChoice({1, 5, 16, 20}),
              "gemm");
  }
}

TEST_F(Conv, Groups) {
  for (int turn = 0; turn < 30; ++turn) {
    CheckConv(Geometry(2), RandomInt(2, 4), RandomInt(1, 3), RandomChoice({2, 9}), "gemm");
  }
}

TEST_F(Conv, WindowsDeeperThanAKBlock) {
  for (const int64_t channels : {130, 300, 800}) {
    CheckConv(Geometry(1, 5), 1, channels, 70, "gemm");
  }
}

Geometry PlainThreeByThree(int64_t rows, int64_t columns) {
  Geometry geometry(2);
  geometry.kernel = {3, 3};
  geometry.strides = geometry.dilations = {1, 1};
  geometry.output = {rows, columns};
  for (size_t axis = 0; axis < 2; ++axis) {
    geometry.pads[axis] = RandomInt(0, 2);
    geometry.pads[2 + axis] = RandomInt(0, 2);
    geometry.input[axis] =
        geometry.output[axis] + 2 - geometry.pads[axis] - geometry.pads[2 + axis];
  }
  return geometry;
}

// Few tiles share their inputs between panels, and many are cut into blocks.
TEST_F(Conv, Winograd) {
  for (const int64_t filters : {16, 37, 133}) {
    CheckConv(PlainThreeByThree(2, 26), 1, RandomChoice({16, 19}), filters, "winograd2");
  }
  CheckConv(PlainThreeByThree(11, 16), 1, 17, 70, "winograd4");
  CheckConv(PlainThreeByThree(14, 14), 1, 16, 16, "winograd4");
  CheckConv(PlainThreeByThree(17, 35), 1, 16, 18, "winograd4");
  CheckConv(PlainThreeByThree(9, 16), 3, 17, 19, "winograd4");
}

TEST_F(Conv, WinogradOnSmallImages) {
  const char* family = ops::CpuInstructionSet() == "avx512" ? "winograd4_small" : "winograd2";
  for (const int64_t filters : {16, 37, 133}) {
    CheckConv(PlainThreeByThree(7, 6), 1, RandomChoice({16, 19}), filters, family);
  }
  CheckConv(PlainThreeByThree(7, 7), 2, 70, 19, family);
}

TEST_F(Conv, Depthwise) {
  for (int turn = 0; turn < 200; ++turn) {
    CheckConv(Geometry(turn % 4 == 0 ? 2 : 1, 7), RandomChoice({2, 4, 16, 19}), 1, 1, "depthwise");
  }
  for (int turn = 0; turn < 15; ++turn) {
    CheckConv(Geometry(3), RandomChoice({4, 19}), 1, 1, "depthwise");
  }
}

TEST_F(Pool, AnyGeometry) {
  for (int turn = 0; turn < 120; ++turn) {
    const Geometry geometry(turn % 3 + 1);
    const bool is_average = turn % 2 == 0;
    ops::Attributes attributes = geometry.attributes();
    attributes.Set({"window", geometry.kernel});
    attributes.Set({"round_up", RandomInt(0, 1)});
    if (is_average) attributes.Set({"count_padding", RandomInt(0, 1)});
    Array input =
        RandomFloats(Shape(RandomInt(1, 2), RandomChoice({1, 5, 16, 35}), geometry.input));
    static_cast<float*>(input.view.data())[input.view.numel() / 2] = NAN;
    CheckKernel({is_average ? "average_pool" : "max_pool", attributes, {input}, "vector", 3e-7});
  }
}

}  // namespace
}  // namespace infini::test
