// Convolution with pixels in the lanes, for groups whose output channels would not fill a vector.
// A tile of the input is staged as padded planes, one per channel and phase of the strides. A tap
// is then an offset in that, and the tile's rows run on as one.
#include <algorithm>

#include "base/arithmetic.h"
#include "infini/ops/schemas/convolution.h"
#include "kernels/cpu/elementwise/activation.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/movement/copy.h"
#include "ops/host/parallel.h"

namespace infini::cpu {
namespace {

using ConvInputs = schema::Conv;

// A tile's planes stay in the second-level cache.
constexpr int64_t kTileFloats = int64_t{24} * 1024;
constexpr int64_t kLineFloats = 16;

// One axis of the image.
struct PlanarAxis {
  ops::WindowAxis window;
  std::vector<int64_t> phases = {};  // The remainders of tap * dilation by the stride.
  int64_t halo = 0;                  // What a staged plane has beyond its tile.
  int64_t tile = 1;

  explicit PlanarAxis(const ops::WindowAxis& axis)
      : window(axis), halo((axis.kernel - 1) * axis.dilation / axis.stride) {
    for (int64_t tap = 0; tap < std::min(axis.kernel, axis.stride); ++tap) {
      if (PhaseOf(tap) == std::ssize(phases)) phases.push_back(tap * axis.dilation % axis.stride);
    }
  }

  int64_t PhaseOf(int64_t tap) const {
    return std::ranges::find(phases, tap * window.dilation % window.stride) - phases.begin();
  }

  int64_t ShiftOf(int64_t tap) const { return tap * window.dilation / window.stride; }
  int64_t tiles() const { return CeilDivide(window.output, tile); }

  // The staged positions that lie inside the image, and the first one's place there.
  struct Inside {
    int64_t begin;
    int64_t count;
    int64_t source;
  };

  Inside InsideOf(int64_t first_output, int64_t phase) const {
    const int64_t origin = window.Origin(first_output) + phase;
    const auto below = [&](int64_t bound) {
      return std::min(tile + halo, CeilDivide(std::max<int64_t>(bound - origin, 0), window.stride));
    };
    return {below(0), below(window.input) - below(0), origin + below(0) * window.stride};
  }
};

// Strides of channels, rows and columns.
using BoxStrides = std::array<int64_t, 3>;

BoxStrides StridesOfImage(const Layout& image) {
  return {image.strides[1], image.rank() == 4 ? image.strides[2] : 0, image.strides.back()};
}

void CopyBox(const float* source, BoxStrides from, float* target, BoxStrides to, BoxStrides sizes) {
  // A block pairs the columns with the channels, if those are contiguous on one side.
  const size_t inner = sizes[0] > 1 && (from[0] == 1 || to[0] == 1 || sizes[1] == 1) ? 0 : 1;
  const size_t outer = 1 - inner;
  const CopyKernel copy = CopyKernelFor(rt::DataType::kFloat32);
  for (int64_t index = 0; index < sizes[outer]; ++index) {
    copy({source + index * from[outer], from[inner], from[2], target + index * to[outer], to[inner],
          to[2], sizes[inner], sizes[2]});
  }
}

class PlanarConv {
 public:
  PlanarConv(const Problem& problem, const ops::Window& window)
      : input_(problem.input(ConvInputs::kInput).layout),
        output_(problem.output().layout),
        down_(window.axes().size() == 2 ? window.axes()[0] : ops::WindowAxis{1, 1, 1, 1, 1, 0, 0}),
        across_(window.axes().back()),
        groups_(problem.attributes.GetInt("groups")),
        group_inputs_(input_.shape[1] / groups_),
        group_outputs_(output_.shape[1] / groups_),
        tile_groups_(
            std::min(groups_, CeilDivide(kLineFloats, std::max<int64_t>(group_inputs_, 1)))),
        threads_(problem.threads) {
    ChooseTile();
    for (int64_t channel = 0; channel < group_inputs_; ++channel) {
      for (int64_t y = 0; y < down_.window.kernel; ++y) {
        for (int64_t x = 0; x < across_.window.kernel; ++x) {
          const int64_t phase = down_.PhaseOf(y) * std::ssize(across_.phases) + across_.PhaseOf(x);
          offsets_.push_back((channel * phase_count() + phase) * plane_ +
                             down_.ShiftOf(y) * pitch() + across_.ShiftOf(x));
        }
      }
    }
    const std::optional<Bounds> bounds = BoundsOf(problem.attributes);
    if (problem.has_input(ConvInputs::kResidual) ||
        (!bounds && !problem.attributes.GetString("activation").empty())) {
      finish_.emplace(problem, ops::Definition::Epilogue{1, ConvInputs::kResidual}, problem.outputs,
                      [](const ops::Expressions& sums) { return sums[0]; });
    } else {
      bounds_ = bounds.value_or(kUnbounded);
    }
  }

  size_t workspace_bytes() const { return FloatBytes(CheckedMultiply(scratch_floats(), threads_)); }

  void operator()(const Arguments& arguments) const {
    const int64_t group_tiles = CeilDivide(groups_, tile_groups_);
    const int64_t per_image = down_.tiles() * across_.tiles() * group_tiles;
    const auto compute = [&](int64_t begin, int64_t end, int worker) {
      float* scratch = static_cast<float*>(arguments.workspace) + worker * scratch_floats();
      for (int64_t task = begin; task < end; ++task) {
        const int64_t place = task % per_image / group_tiles;
        RunTile(arguments,
                {task / per_image, task % group_tiles * tile_groups_,
                 place / across_.tiles() * down_.tile, place % across_.tiles() * across_.tile},
                scratch);
      }
    };
    ops::ParallelRanges(threads_, output_.shape[0] * per_image, scratch_floats(), compute);
    if (finish_) finish_->Run({arguments.outputs[0]}, arguments);
  }

 private:
  struct Corner {
    int64_t image;
    int64_t group;
    int64_t row;
    int64_t column;
  };

  int64_t phase_count() const { return std::ssize(down_.phases) * std::ssize(across_.phases); }
  int64_t pitch() const { return across_.tile + across_.halo; }
  int64_t tile_planes() const { return tile_groups_ * group_inputs_ * phase_count(); }
  int64_t staged_floats() const { return CheckedMultiply(tile_planes(), plane_) + kPlanarSlack; }
  int64_t scratch_floats() const {
    return staged_floats() + tile_groups_ * group_outputs_ * result_plane_;
  }

  // Its halo stays a small part of it.
  void ChooseTile() {
    constexpr int64_t kLeastColumns = 96;
    const int64_t room = kTileFloats / (tile_planes() + tile_groups_ * group_outputs_);
    const int64_t least_rows = std::min(down_.window.output, 4 * down_.halo + 1);
    const int64_t columns = room / (least_rows + down_.halo);
    across_.tile = EvenPiece(across_.window.output,
                             std::max({columns, kLeastColumns, 4 * across_.halo}), kLineFloats);
    down_.tile = EvenPiece(down_.window.output, std::max(room / pitch() - down_.halo, least_rows));
    // An odd number of cache lines, so that the planes do not share sets of the cache.
    const auto spread = [](int64_t floats) { return RoundUp(floats, kLineFloats) | kLineFloats; };
    plane_ = spread(CheckedMultiply(down_.tile + down_.halo, pitch()));
    result_plane_ = spread(down_.tile * pitch() + kPlanarSlack);
  }

  void Stage(const float* image, const Corner& corner, int64_t channels, float* staged) const {
    const BoxStrides from = StridesOfImage(input_);
    bool is_cleared = false;
    const auto for_each_phase = [&](const auto& visit) {
      float* plane = staged;
      for (const int64_t y : down_.phases) {
        for (const int64_t x : across_.phases) {
          visit(down_.InsideOf(corner.row, y), across_.InsideOf(corner.column, x), plane);
          plane += plane_;
        }
      }
    };
    for_each_phase([&](PlanarAxis::Inside rows, PlanarAxis::Inside columns, float*) {
      if (is_cleared || (rows.count == down_.tile + down_.halo && columns.count == pitch())) return;
      std::fill_n(staged, staged_floats(), 0.0F);
      is_cleared = true;
    });
    for_each_phase([&](PlanarAxis::Inside rows, PlanarAxis::Inside columns, float* plane) {
      if (rows.count == 0 || columns.count == 0) return;
      CopyBox(image + rows.source * from[1] + columns.source * from[2],
              {from[0], from[1] * down_.window.stride, from[2] * across_.window.stride},
              plane + rows.begin * pitch() + columns.begin, {phase_count() * plane_, pitch(), 1},
              {channels, rows.count, columns.count});
    });
  }

  void RunTile(const Arguments& arguments, const Corner& corner, float* staged) const {
    const int64_t groups = std::min(tile_groups_, groups_ - corner.group);
    const int64_t rows = std::min(down_.tile, down_.window.output - corner.row);
    const int64_t columns = std::min(across_.tile, across_.window.output - corner.column);
    Stage(arguments.input<float>(ConvInputs::kInput) + corner.image * input_.strides[0] +
              corner.group * group_inputs_ * input_.strides[1],
          corner, groups * group_inputs_, staged);
    float* results = staged + staged_floats();
    const auto* bias = arguments.input<float>(ConvInputs::kBias);
    for (int64_t group = 0; group < groups; ++group) {
      const int64_t filter = (corner.group + group) * group_outputs_;
      Simd().taps->planar({
          .input = staged + group * group_inputs_ * phase_count() * plane_,
          .offsets = offsets_.data(),
          .depth = std::ssize(offsets_),
          .weights = arguments.input<float>(ConvInputs::kWeight) + filter * std::ssize(offsets_),
          .bias = bias != nullptr ? bias + filter : nullptr,
          .bounds = bounds_,
          .planes = group_outputs_,
          .pixels = (rows - 1) * pitch() + columns,
          .output = results + group * group_outputs_ * result_plane_,
          .output_pitch = result_plane_,
      });
    }
    const BoxStrides to = StridesOfImage(output_);
    CopyBox(results, {result_plane_, pitch(), 1},
            arguments.output<float>() + corner.image * output_.strides[0] +
                corner.group * group_outputs_ * to[0] + corner.row * to[1] + corner.column * to[2],
            to, {groups * group_outputs_, rows, columns});
  }

  Layout input_;
  Layout output_;
  PlanarAxis down_;
  PlanarAxis across_;
  int64_t groups_;
  int64_t group_inputs_;
  int64_t group_outputs_;
  int64_t tile_groups_;
  int threads_;
  int64_t plane_ = 0;
  int64_t result_plane_ = 0;
  std::vector<int64_t> offsets_;
  Bounds bounds_ = kUnbounded;
  std::optional<FinishingPass> finish_;
};

Support SupportsPlanarConv(const Signature& signature) {
  constexpr int64_t kFewestPixels = 32;
  const Sizes weight =
      ToSizes(signature.inputs[ConvInputs::kWeight].value().shape.value_or(ops::Dims{}))
          .value_or(Sizes{});
  const std::optional<ops::Dims>& output = signature.outputs[0].shape;
  if (!output || weight.size() < 3 || weight.size() > 4)
    return Support::Decline("needs a known window over one or two axes");
  const int64_t groups = signature.attributes.GetInt("groups");
  const bool is_depthwise = weight[0] == groups && weight[1] == 1;
  const int64_t channels_in_lanes = is_depthwise ? groups : weight[0] / groups;
  const std::optional<Sizes> pixels = ops::ToSizes({output->begin() + 2, output->end()});
  if (2 * channels_in_lanes > Simd().gemm->lanes ||
      (pixels && Layout::Dense(*pixels).count() < kFewestPixels)) {
    return Support::Decline("is for few channels on many pixels");
  }
  return {.inputs = {Access::kAnyStrides, Access::kDense, Access::kDense}};
}

PreparedKernel PreparePlanarConv(const Problem& problem) {
  const Sizes window = ops::SpatialAxes(problem.input(ConvInputs::kWeight).layout).shape;
  const PlanarConv conv(problem, ops::Window(problem, window));
  return {conv, conv.workspace_bytes()};
}

}  // namespace

void AddPlanarConv(KernelList& list) {
  list.AddWidening(ConvInputs::kName, "planar", SupportsPlanarConv, PreparePlanarConv);
}

}  // namespace infini::cpu
