// Gathers and scatters. Indices become offsets a stretch at a time, and the blocks then move in a
// loop for their size.
#include <cstring>

#include "infini/ops/schemas/indexing.h"
#include "kernels/cpu/elementwise/map.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/movement/copy.h"
#include "ops/indexing/indexed_blocks.h"

namespace infini::cpu {
namespace {

constexpr int64_t kStretch = 256;

// Walks the dense side and the blocks of the data that its positions select.
class IndexWalk {
 public:
  IndexWalk(const Problem& problem, ops::IndexedBlocks blocks, const Layout& dense,
            ops::StridedLoop::Walk walk)
      : blocks_(std::move(blocks)),
        positions_(ops::BlockPositions(blocks_, dense, walk)),
        is_int64_(problem.input(schema::Gather::kIndices).dtype == rt::DataType::kInt64) {}

  const ops::IndexedBlocks& blocks() const { return blocks_; }
  const ops::StridedLoop& positions() const { return positions_; }
  bool is_int64() const { return is_int64_; }
  int64_t count() const { return positions_.count(); }
  int64_t dense_step() const { return positions_.steps()[0]; }

  // Calls visit(first place on the dense side, offsets in the data, count). Throws Error for an
  // index out of range.
  template <typename Visit>
  void ForEachStretch(const void* indices, int64_t begin, int64_t end, const Visit& visit) const {
    std::array<int64_t, kStretch> offsets;
    const ops::StridedLoop::Offsets& steps = positions_.steps();
    positions_.ForEachRun(begin, end, [&](const ops::StridedLoop::Offsets& at, int64_t length) {
      for (int64_t done = 0; done < length; done += kStretch) {
        const int64_t count = std::min(kStretch, length - done);
        const int64_t first_index = at[2] + done * steps[2];
        const int64_t first_block = at[1] + done * steps[1];
        if (is_int64_) {
          Resolve(static_cast<const int64_t*>(indices) + first_index, first_block, count,
                  offsets.data());
        } else {
          Resolve(static_cast<const int32_t*>(indices) + first_index, first_block, count,
                  offsets.data());
        }
        visit(at[0] + done * steps[0], offsets.data(), count);
      }
    });
  }

 private:
  template <typename Index>
  void Resolve(const Index* indices, int64_t first_block, int64_t count, int64_t* offsets) const {
    const int64_t block_step = positions_.steps()[1];
    const int64_t index_step = positions_.steps()[2];
    const Layout& axes = blocks_.indexed_axes;
    if (axes.rank() == 1) {
      const int64_t size = axes.shape[0];
      const int64_t stride = axes.strides[0];
      for (int64_t i = 0; i < count; ++i) {
        offsets[i] =
            first_block + i * block_step + Resolved(indices[i * index_step], size) * stride;
      }
      return;
    }
    for (int64_t i = 0; i < count; ++i) {
      int64_t offset = first_block + i * block_step;
      for (size_t axis = 0; axis < axes.rank(); ++axis) {
        const int64_t index =
            indices[i * index_step + static_cast<int64_t>(axis) * blocks_.index_step];
        offset += Resolved(index, axes.shape[axis]) * axes.strides[axis];
      }
      offsets[i] = offset;
    }
  }

  // One comparison serves an index that counts from the start.
  static int64_t Resolved(int64_t index, int64_t size) {
    if (static_cast<uint64_t>(index) < static_cast<uint64_t>(size)) [[likely]]
      return index;
    return ops::ResolveIndex(index, size);
  }

  ops::IndexedBlocks blocks_;
  ops::StridedLoop positions_;
  bool is_int64_;
};

// Moves blocks between places in the data and evenly spaced ones on the dense side.
template <bool kGathers>
class BlockMover {
 public:
  BlockMover(rt::DataType dtype, const Layout& block, const Layout& dense_block, int threads)
      : size_(static_cast<int64_t>(SizeOf(dtype))),
        bytes_(block.count() * size_),
        is_contiguous_(block.Satisfies(Access::kDense) && dense_block.Satisfies(Access::kDense)),
        copy_(dtype, kGathers ? block : dense_block, kGathers ? dense_block : block, threads) {}

  void Move(const void* source, void* target, int64_t dense_first, int64_t dense_step,
            const int64_t* offsets, int64_t count) const {
    const auto for_each = [&, size = size_](const auto& move) {
      for (int64_t i = 0; i < count; ++i) {
        const int64_t dense = dense_first + i * dense_step;
        move(static_cast<std::byte*>(target) + (kGathers ? dense : offsets[i]) * size,
             static_cast<const std::byte*>(source) + (kGathers ? offsets[i] : dense) * size);
      }
    };
    const auto of_bytes = [&]<size_t kBytes>() {
      for_each([](void* to, const void* from) { std::memcpy(to, from, kBytes); });
    };
    constexpr int64_t kWorthThreads = int64_t{64} * 1024;
    if (!is_contiguous_ || bytes_ > kWorthThreads)
      return for_each([&](void* to, const void* from) { copy_.Run(from, to); });
    switch (bytes_) {
      case 1: return of_bytes.template operator()<1>();
      case 2: return of_bytes.template operator()<2>();
      case 4: return of_bytes.template operator()<4>();
      case 8: return of_bytes.template operator()<8>();
      case 16: return of_bytes.template operator()<16>();
      default:
        for_each([bytes = bytes_](void* to, const void* from) { std::memcpy(to, from, bytes); });
    }
  }

 private:
  int64_t size_;
  int64_t bytes_;
  bool is_contiguous_;
  Copy copy_;
};

ops::IndexedBlocks BlocksOf(std::string_view op, const Problem& problem, const Layout& data) {
  const Layout& indices = problem.input(schema::Gather::kIndices).layout;
  if (op == "scatter_nd") return ops::IndexedBlocks::Coordinates(data, indices, 0);
  if (op == "gather_nd")
    return ops::IndexedBlocks::Coordinates(data, indices, problem.attributes.GetInt("batch_axes"));
  const size_t axis = ops::ResolveAxis(problem.attributes.GetInt("axis"), data.rank());
  return op == "gather" ? ops::IndexedBlocks::Slices(data, indices, axis)
                        : ops::IndexedBlocks::Elements(data, indices, axis);
}

// Whether every index is in the range of the smallest indexed axis, which is quick to tell.
class IndexCheck {
 public:
  IndexCheck(const ops::Operand& indices, const Layout& indexed_axes)
      : is_int64_(indices.dtype == rt::DataType::kInt64),
        loop_({indices.layout}),
        size_(indexed_axes.rank() == 0 ? 0 : std::ranges::min(indexed_axes.shape)) {}

  bool Passes(const void* indices) const {
    return is_int64_ ? Passes(static_cast<const int64_t*>(indices))
                     : Passes(static_cast<const int32_t*>(indices));
  }

 private:
  template <typename Index>
  bool Passes(const Index* indices) const {
    if (loop_.steps()[0] != 1) return false;
    uint64_t signs = 0;
    const auto size = static_cast<uint64_t>(size_);
    loop_.ForEachRun(0, loop_.count(), [&](const ops::StridedLoop::Offsets& at, int64_t count) {
      uint64_t own = 0;
      const Index* run = indices + at[0];
#pragma omp simd simdlen(8) reduction(| : own)
      for (int64_t i = 0; i < count; ++i) {
        const auto index = static_cast<uint64_t>(int64_t{run[i]});
        own |= (index + size) | (size - 1 - index);
      }
      signs |= own;
    });
    return signs >> 63 == 0;
  }

  bool is_int64_;
  ops::StridedLoop loop_;
  int64_t size_;
};

bool IndexesElements(const ops::IndexedBlocks& blocks) {
  return blocks.block.count() == 1 && blocks.indexed_axes.rank() == 1;
}

// For single elements along one axis, once the indices have been checked.
template <bool kGathers, typename Word, typename Index>
void MoveElements(const Word* source, const Index* indices, Word* target, int64_t count,
                  const ops::StridedLoop::Offsets steps, const int64_t size, const int64_t stride) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) {
    const int64_t index = indices[i * steps[2]];
    const int64_t place = i * steps[1] + (index + (size & (index >> 63))) * stride;
    target[kGathers ? i * steps[0] : place] = source[kGathers ? place : i * steps[0]];
  }
}

template <bool kGathers>
void MoveElements(const Arguments& arguments, size_t element_size, const IndexWalk& walk,
                  int64_t begin, int64_t end) {
  const ops::StridedLoop& positions = walk.positions();
  const Layout& axis = walk.blocks().indexed_axes;
  ops::WithWordType(element_size, [&]<typename Word>(Word) {
    const Word* source = arguments.input<Word>(kGathers ? 0 : size_t{schema::Scatter::kUpdates});
    positions.ForEachRun(begin, end, [&](const ops::StridedLoop::Offsets& at, int64_t count) {
      const auto move = [&](const auto* indices) {
        MoveElements<kGathers>(source + at[kGathers ? 1 : 0], indices + at[2],
                               arguments.output<Word>() + at[kGathers ? 0 : 1], count,
                               positions.steps(), axis.shape[0], axis.strides[0]);
      };
      walk.is_int64() ? move(arguments.input<int64_t>(schema::Gather::kIndices))
                      : move(arguments.input<int32_t>(schema::Gather::kIndices));
    });
  });
}

PreparedKernel PrepareGather(std::string_view op, const Problem& problem) {
  const ops::Operand& output = problem.output();
  const ops::IndexedBlocks blocks = BlocksOf(op, problem, problem.input(0).layout);
  const IndexWalk walk(problem, blocks, output.layout, ops::StridedLoop::Walk::kMemoryOrderOfFirst);
  return {[=, check = IndexCheck(problem.input(schema::Gather::kIndices), blocks.indexed_axes),
           mover = BlockMover<true>(output.dtype, blocks.block, blocks.BlockOf(output.layout),
                                    walk.count() == 1 ? problem.threads : 1),
           picks_elements = IndexesElements(blocks), element_size = SizeOf(output.dtype),
           cost = blocks.block.count() + 1, threads = problem.threads](const Arguments& arguments) {
    const void* indices = arguments.inputs[schema::Gather::kIndices];
    // A bad index is found before anything is written.
    if (!check.Passes(indices)) walk.ForEachStretch(indices, 0, walk.count(), [](auto...) {});
    ops::ParallelRanges(threads, walk.count(), cost, [&](int64_t begin, int64_t end, int) {
      if (picks_elements) return MoveElements<true>(arguments, element_size, walk, begin, end);
      walk.ForEachStretch(indices, begin, end,
                          [&](int64_t first, const int64_t* offsets, int64_t count) {
                            mover.Move(arguments.inputs[0], arguments.outputs[0], first,
                                       walk.dense_step(), offsets, count);
                          });
    });
  }};
}

using Merger = std::function<void(const void* updates, void* data, int64_t first, int64_t step,
                                  const int64_t* offsets, int64_t count)>;

template <typename T>
void AddElements(const void* updates, void* data, int64_t first, int64_t step,
                 const int64_t* offsets, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<T*>(data)[offsets[i]] += static_cast<const T*>(updates)[first + i * step];
  }
}

Merger MergerFor(const std::string& reduction, rt::DataType dtype, const Layout& block,
                 const Layout& updates) {
  if (reduction == "none")
    return std::bind_front(&BlockMover<false>::Move, BlockMover<false>(dtype, block, updates, 1));
  if (reduction == "add" && block.count() == 1) {
    if (dtype == rt::DataType::kFloat32) return AddElements<float>;
    if (dtype == rt::DataType::kFloat64) return AddElements<double>;
    if (dtype == rt::DataType::kInt64) return AddElements<uint64_t>;
  }
  const std::string op = reduction == "max" || reduction == "min" ? reduction + "imum" : reduction;
  const Map merge([&](const ops::Expressions& x) { return x[0].With(op, {x[1]}); },
                  {{dtype, block}, {dtype, updates}}, block, 1);
  return [merge, dtype](const void* source, void* data, int64_t first, int64_t step,
                        const int64_t* offsets, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      void* target = ops::Advance(data, dtype, offsets[i]);
      const std::array<const void*, 2> terms = {target,
                                                ops::Advance(source, dtype, first + i * step)};
      merge.Run(terms.data(), target);
    }
  };
}

// Updates apply in row-major order, on one thread.
PreparedKernel PrepareScatter(std::string_view op, const Problem& problem) {
  const ops::Operand& output = problem.output();
  const Layout& updates = problem.input(schema::Scatter::kUpdates).layout;
  const ops::IndexedBlocks blocks = BlocksOf(op, problem, output.layout);
  const std::string& reduction = problem.attributes.GetString("reduction");
  return {[walk = IndexWalk(problem, blocks, updates, ops::StridedLoop::Walk::kRowMajor),
           check = IndexCheck(problem.input(schema::Scatter::kIndices), blocks.indexed_axes),
           places_elements = reduction == "none" && IndexesElements(blocks),
           element_size = SizeOf(output.dtype),
           copy = Copy(output.dtype, problem.input(0).layout, output.layout, problem.threads),
           merge = MergerFor(reduction, output.dtype, blocks.block, blocks.BlockOf(updates))](
              const Arguments& arguments) {
    copy.Run(arguments.inputs[0], arguments.outputs[0]);
    if (places_elements && check.Passes(arguments.inputs[schema::Scatter::kIndices]))
      return MoveElements<false>(arguments, element_size, walk, 0, walk.count());
    walk.ForEachStretch(arguments.inputs[schema::Scatter::kIndices], 0, walk.count(),
                        [&](int64_t first, const int64_t* offsets, int64_t count) {
                          merge(arguments.inputs[schema::Scatter::kUpdates], arguments.outputs[0],
                                first, walk.dense_step(), offsets, count);
                        });
  }};
}

Support SupportsIndexing(const Signature& signature) {
  if (SizeOf(signature.inputs[schema::Gather::kIndices].value().dtype) < 4)
    return Support::Decline("needs indices of int32 or int64");
  const bool merges = signature.attributes.Find("reduction") != nullptr &&
                      signature.attributes.GetString("reduction") != "none";
  if (merges && signature.outputs[0].dtype > rt::DataType::kBool)
    return Support::Decline("does not compute in a storage type");
  return {};
}

}  // namespace

void AddGathers(KernelList& list) {
  for (const char* op : {"gather", "gather_elements", "gather_nd"}) {
    list.AddForAnyType(op, "indexed", SupportsIndexing, std::bind_front(PrepareGather, op));
  }
  for (const char* op : {"scatter_elements", "scatter_nd"}) {
    list.AddForAnyType(op, "indexed", SupportsIndexing, std::bind_front(PrepareScatter, op));
  }
}

}  // namespace infini::cpu
