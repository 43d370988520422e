#include "ops/eager/overlap.h"

#include <algorithm>
#include <cstdlib>
#include <span>
#include <vector>

#include "base/arithmetic.h"

namespace infini::ops {
namespace {

// A step that may be taken from 0 to `limit` times.
struct Term {
  int64_t step;
  int64_t limit;
};

using Terms = std::vector<Term>;

void AddAxes(const Layout& layout, int64_t element_size, Terms& terms) {
  for (size_t axis = 0; axis < layout.rank(); ++axis) {
    if (layout.shape[axis] > 1 && layout.strides[axis] != 0) {
      terms.push_back({std::abs(layout.strides[axis]) * element_size, layout.shape[axis] - 1});
    }
  }
}

int64_t Reach(std::span<const Term> terms) {
  int64_t reach = 0;
  for (const Term& term : terms) {
    reach += term.step * term.limit;
  }
  return reach;
}

// Tries the last term, which has the longest step, at each count that the others can complete.
bool Search(std::span<const Term> terms, int64_t target, int& budget) {
  if (terms.empty()) return target == 0;
  const auto [step, limit] = terms.back();
  const std::span<const Term> others = terms.first(terms.size() - 1);
  const int64_t fewest = CeilDivide(std::max<int64_t>(target - Reach(others), 0), step);
  for (int64_t count = fewest; count <= std::min(limit, target / step); ++count) {
    --budget;
    if (budget < 0 || Search(others, target - count * step, budget)) return true;
  }
  return false;
}

// Whether some choice of counts adds up to `target`.
bool CanReach(Terms terms, int64_t target) {
  if (target < 0) return false;
  std::ranges::sort(terms, {}, &Term::step);
  // A step absorbs its multiples if it can fill the gaps between them.
  Terms merged;
  for (const Term& term : terms) {
    Term* last = merged.empty() ? nullptr : &merged.back();
    if (last != nullptr && term.step % last->step == 0 &&
        term.step / last->step <= last->limit + 1) {
      last->limit += term.step / last->step * term.limit;
    } else {
      merged.push_back(term);
    }
  }
  int budget = 1 << 20;
  return Search(merged, target, budget);
}

}  // namespace

bool OverlapsItself(const Layout& layout) {
  if (layout.count() == 0) return false;
  for (size_t axis = 0; axis < layout.rank(); ++axis) {
    if (layout.shape[axis] > 1 && layout.strides[axis] == 0) return true;
  }
  Terms axes;
  AddAxes(layout, 1, axes);
  std::ranges::sort(axes, {}, &Term::step);
  // Two elements meet if a move forward on some axis is undone by moves either way on lesser ones.
  Terms either_way;
  for (const Term& axis : axes) {
    Terms terms = either_way;
    terms.push_back({axis.step, axis.limit - 1});
    if (CanReach(terms, Reach(either_way) / 2 - axis.step)) return true;
    either_way.push_back({axis.step, 2 * axis.limit});
  }
  return false;
}

bool Overlap(const Operand& a, const Operand& b, int64_t distance) {
  // They meet if a walk up from a's lowest byte and one down from b's highest cover the gap.
  Terms terms;
  for (const Operand* operand : {&a, &b}) {
    const auto size = static_cast<int64_t>(SizeOf(operand->dtype));
    terms.push_back({1, size - 1});
    AddAxes(operand->layout, size, terms);
  }
  const Span b_span(b);
  const int64_t highest = distance + b_span.begin + static_cast<int64_t>(b_span.bytes) - 1;
  return CanReach(std::move(terms), highest - Span(a).begin);
}

bool Coincide(const Operand& a, const Operand& b) {
  if (SizeOf(a.dtype) != SizeOf(b.dtype) || a.layout.count() != b.layout.count()) return false;
  // Axes of size 1 mean nothing, so an operand that is only given more of them still coincides.
  const auto moving_axes = [](const Layout& layout) {
    AxisOrder axes;
    for (size_t axis = 0; axis < layout.rank(); ++axis) {
      if (layout.shape[axis] != 1) axes.push_back(axis);
    }
    return layout.Permuted(axes);
  };
  return moving_axes(a.layout) == moving_axes(b.layout);
}

}  // namespace infini::ops
