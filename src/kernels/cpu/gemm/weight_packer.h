#pragma once

#include "infini/ops/schemas/convolution.h"
#include "kernels/cpu/gemm/gemm.h"
#include "kernels/cpu/kernels.h"

namespace infini::cpu {

// One packed matrix per group, whose depth runs over taps and, within each, input channels.
class WeightPacker {
 public:
  // `one_tap` is input channels by output channels, within a group.
  WeightPacker(Layout groups, Layout taps, Layout one_tap, const GemmTile* rounding = nullptr)
      : groups_(std::move(groups)),
        taps_(std::move(taps)),
        one_tap_(std::move(one_tap)),
        rounding_(rounding) {}

  // For the weight of conv.
  WeightPacker(const Layout& weight, int64_t groups, const GemmTile* rounding = nullptr)
      : WeightPacker(
            {{groups}, {weight.shape[0] / groups * weight.strides[0]}}, ops::SpatialAxes(weight),
            {{weight.shape[1], weight.shape[0] / groups}, {weight.strides[1], weight.strides[0]}},
            rounding) {}

  int64_t group_floats() const { return PackedFloats(depth(), one_tap_.shape[1], rounding_); }
  int64_t floats() const { return groups_.count() * group_floats(); }

  void Pack(const float* weight, float* packed) const {
    for (int64_t group = 0; group < groups_.count(); ++group) {
      const float* first = weight + groups_.OffsetOf(group);
      for (int64_t tap = 0; tap < taps_.count(); ++tap) {
        PackRows(first + taps_.OffsetOf(tap), kFloat32, one_tap_, tap * one_tap_.shape[0], depth(),
                 packed + group * group_floats());
      }
      if (rounding_ != nullptr)
        RoundedPanels(depth(), one_tap_.shape[1]).Fill(*rounding_, packed + group * group_floats());
    }
  }

 private:
  int64_t depth() const { return taps_.count() * one_tap_.shape[0]; }

  Layout groups_;
  Layout taps_;
  Layout one_tap_;
  const GemmTile* rounding_;
};

}  // namespace infini::cpu
