// Decision trees without a branch to mispredict: several paths take their steps in turn, so that
// each one's loads are in flight while the others go on. A leaf leads to itself.
#include "ops/learning/trees.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <map>

#include "base/arithmetic.h"
#include "base/format.h"
#include "infini/ops/schemas/trees.h"
#include "infini/ops/scratch.h"
#include "kernels/cpu/kernels.h"
#include "ops/host/parallel.h"

namespace infini::cpu::trees {
namespace {

using schema::TreeEnsemble;

constexpr int64_t kPaths = 8;
// A tree stays in the cache while so many rows go through it.
constexpr int64_t kRowsPerBlock = 256;

// The largest that is not above `value`, so that `x <= value` keeps its meaning.
template <typename Real>
Real RoundedDown(double value) {
  using Limits = std::numeric_limits<Real>;
  if (std::isinf(value)) return static_cast<Real>(value);
  const auto nearest =
      static_cast<Real>(std::clamp<double>(value, Limits::lowest(), Limits::max()));
  return nearest > value ? std::nextafter(nearest, -Limits::infinity()) : nearest;
}

// The packed table. Rows keep their indices, and one more stands for nowhere.
template <typename Real>
class Forest {
 public:
  struct Node {
    Real threshold;
    uint32_t column;
    std::array<uint32_t, 2> children;
  };
  struct Vote {
    double weight;
    int32_t target;  // Negative where there is no vote.
    uint32_t next;
  };
  // A feature that some node reads. NaN goes right, unless it is replaced.
  struct Column {
    int32_t feature;
    Real missing;
  };
  struct Header {
    int64_t column_count = 0;
    int64_t highest_feature = -1;
    int64_t highest_target = -1;
  };

  static size_t Bytes(int64_t rows) {
    return sizeof(Header) + CheckedMultiply(rows + 1, sizeof(Vote) + sizeof(Node) + sizeof(Column));
  }

  static void Pack(const double* table, const Layout& layout, void* packed) {
    const int64_t rows = layout.shape[0];
    if (rows >= INT32_MAX) Fail("the trees have {} nodes, which is too many", rows);
    const Forest forest(packed, rows);
    const auto nowhere = static_cast<uint32_t>(rows);
    const auto link = [&](int64_t to) { return to < 0 ? nowhere : static_cast<uint32_t>(to); };
    Header& header = *forest.header = {};
    std::map<std::pair<int64_t, bool>, uint32_t> columns;
    for (uint32_t index = 0; index <= nowhere; ++index) {
      forest.nodes[index] = {0, 0, {index, index}};
      forest.votes[index] = {0, -1, nowhere};
      if (index == nowhere) break;
      const auto node = ops::TreeNode::Read(table, layout, index);
      header.highest_feature = std::max(header.highest_feature, node.feature);
      header.highest_target = std::max(header.highest_target, node.target());
      if (node.is_vote()) {
        forest.votes[index] = {node.value, static_cast<int32_t>(node.target()), link(node.left)};
        continue;
      }
      const uint32_t column =
          columns.try_emplace({node.feature, node.nan_goes_left}, columns.size()).first->second;
      forest.columns[column] = {static_cast<int32_t>(node.feature),
                                node.nan_goes_left ? -INFINITY : NAN};
      forest.nodes[index] = {
          RoundedDown<Real>(node.value), column, {link(node.right), link(node.left)}};
    }
    header.column_count = std::ssize(columns);
  }

  Forest(void* packed, int64_t rows)
      : header(static_cast<Header*>(packed)),
        votes(reinterpret_cast<Vote*>(header + 1)),
        nodes(reinterpret_cast<Node*>(votes + rows + 1)),
        columns(reinterpret_cast<Column*>(nodes + rows + 1)) {}

  // Takes each path to its leaf. Path p reads the staged row at `rows + p * pitch`.
  void Descend(std::array<uint32_t, kPaths>& leaves, const Real* rows, int64_t pitch) const {
    constexpr int kStepsPerCheck = 2;
    std::array<uint32_t, kPaths> at = leaves;
    for (uint32_t inner = 1; inner != 0;) {
      inner = 0;
#pragma GCC unroll 16
      for (int turn = 0; turn < kStepsPerCheck * kPaths; ++turn) {
        const int path = turn % kPaths;
        const Node& node = nodes[at[path]];
        at[path] = node.children[rows[path * pitch + node.column] <= node.threshold];
      }
#pragma GCC unroll 8
      for (const uint32_t index : at) {
        inner |= nodes[index].children[0] ^ index;
      }
    }
    leaves = at;
  }

  Header* header;
  Vote* votes;
  Node* nodes;
  Column* columns;
};

template <typename Real>
class Ensemble {
 public:
  explicit Ensemble(const Problem& problem)
      : input_(problem.input(TreeEnsemble::kInput).layout),
        table_(ops::TreeTableOf(problem.input(TreeEnsemble::kNodes).layout)),
        is_packed_(problem.input(TreeEnsemble::kNodes).packed),
        tally_(problem.attributes),
        trees_(problem.attributes.GetInt("trees")),
        targets_(problem.output().shape()[1]),
        threads_(problem.threads),
        block_rows_(std::clamp(RoundUp(CeilDivide<int64_t>(input_.shape[0], threads_), kPaths),
                               kPaths, kRowsPerBlock)) {
    const int64_t most_columns = std::min(table_.shape[0], 2 * input_.shape[1]) + 1;
    ops::Scratch own;
    own.Reserve(ops::ByteSize(CheckedMultiply(block_rows_, targets_), rt::DataType::kFloat64));
    staged_at_ = own.Reserve(CheckedMultiply(block_rows_, most_columns) * sizeof(Real));
    worker_bytes_ = RoundUp<size_t>(own.bytes(), 64);
  }

  size_t workspace_bytes() const {
    return threads_ * worker_bytes_ + (is_packed_ ? 0 : Forest<Real>::Bytes(table_.shape[0]));
  }

  void operator()(const Arguments& arguments) const {
    auto* const workspace = static_cast<std::byte*>(arguments.workspace);
    void* packed = const_cast<void*>(arguments.inputs[TreeEnsemble::kNodes]);  // Only read.
    if (!is_packed_) {
      packed = workspace + threads_ * worker_bytes_;
      Forest<Real>::Pack(arguments.input<double>(TreeEnsemble::kNodes), table_, packed);
    }
    const Forest<Real> forest(packed, table_.shape[0]);
    ops::CheckTreeIndices(forest.header->highest_feature, input_.shape[1],
                          forest.header->highest_target, targets_);
    constexpr int64_t kCostOfPath = 16;
    ops::ParallelRanges(
        threads_, CeilDivide(input_.shape[0], block_rows_), 1 + block_rows_ * trees_ * kCostOfPath,
        [&](int64_t block, int64_t end, int worker) {
          for (; block < end; ++block) {
            RunBlock(arguments, forest, block * block_rows_, workspace + worker * worker_bytes_);
          }
        });
  }

 private:
  void Count(const Forest<Real>& forest, uint32_t leaf, double* totals) const {
    for (const auto* vote = &forest.votes[leaf]; vote->target >= 0;
         vote = &forest.votes[vote->next]) {
      totals[vote->target] = tally_.Add(totals[vote->target], vote->weight);
    }
  }

  // The paths of a group are those of several rows through one tree. For the rows that are left,
  // they are those of one row through several trees.
  void RunBlock(const Arguments& arguments, const Forest<Real>& forest, int64_t first_row,
                std::byte* scratch) const {
    const int64_t rows = std::min(block_rows_, input_.shape[0] - first_row);
    const int64_t pitch = std::max<int64_t>(forest.header->column_count, 1);
    auto* const totals = reinterpret_cast<double*>(scratch);
    auto* const staged = reinterpret_cast<Real*>(scratch + staged_at_);
    std::fill_n(totals, rows * targets_, tally_.start());
    for (int64_t row = 0; row < rows; ++row) {
      Stage(forest,
            arguments.input<Real>(TreeEnsemble::kInput) + (first_row + row) * input_.strides[0],
            staged + row * pitch);
    }

    std::array<uint32_t, kPaths> at;
    const int64_t grouped_rows = rows / kPaths * kPaths;
    for (int64_t tree = 0; grouped_rows > 0 && tree < trees_; ++tree) {
      for (int64_t row = 0; row < grouped_rows; row += kPaths) {
        at.fill(static_cast<uint32_t>(tree));
        forest.Descend(at, staged + row * pitch, pitch);
        for (int64_t path = 0; path < kPaths; ++path) {
          Count(forest, at[path], totals + (row + path) * targets_);
        }
      }
    }
    for (int64_t row = grouped_rows; row < rows; ++row) {
      for (int64_t tree = 0; tree < trees_; tree += kPaths) {
        for (int64_t path = 0; path < kPaths; ++path) {
          at[path] = static_cast<uint32_t>(tree + path < trees_ ? tree + path : table_.shape[0]);
        }
        forest.Descend(at, staged + row * pitch, 0);
        for (const uint32_t leaf : at) {
          Count(forest, leaf, totals + row * targets_);
        }
      }
    }
    std::transform(totals, totals + rows * targets_,
                   arguments.output<Real>() + first_row * targets_,
                   [&](double total) { return static_cast<Real>(tally_.Result(total)); });
  }

  void Stage(const Forest<Real>& forest, const Real* row, Real* staged) const {
    staged[0] = 0;  // Leaves read it.
    for (int64_t index = 0; index < forest.header->column_count; ++index) {
      const Real x = row[forest.columns[index].feature * input_.strides[1]];
      staged[index] = std::isnan(x) ? forest.columns[index].missing : x;
    }
  }

  Layout input_;
  Layout table_;
  bool is_packed_;
  ops::VoteTally tally_;
  int64_t trees_;
  int64_t targets_;
  int threads_;
  int64_t block_rows_;
  // A thread's scratch holds the totals, and then the staged rows.
  size_t staged_at_;
  size_t worker_bytes_;
};

template <typename Real>
ops::Packing PackingFor(const char* format) {
  return {TreeEnsemble::kNodes, format, [](const ops::Tensor& table) {
            const Layout layout = ops::TreeTableOf(Layout::Of(table));
            rt::Buffer packed(Forest<Real>::Bytes(layout.shape[0]));
            Forest<Real>::Pack(static_cast<const double*>(table.data()), layout, packed.data());
            return packed;
          }};
}

Support SupportsTrees(const Signature& signature) {
  Support support{.outputs = {Access::kDense}};
  // Only then has the shape rule vouched for the table.
  if (!signature.outputs[0].shape) return support;
  support.packings = {signature.outputs[0].dtype == rt::DataType::kFloat32
                          ? PackingFor<float>("trees.float32")
                          : PackingFor<double>("trees.float64")};
  return support;
}

PreparedKernel PrepareEnsemble(const Problem& problem) {
  const auto prepared = [](const auto& ensemble) {
    return PreparedKernel{ensemble, ensemble.workspace_bytes()};
  };
  return problem.output().dtype == rt::DataType::kFloat32 ? prepared(Ensemble<float>(problem))
                                                          : prepared(Ensemble<double>(problem));
}

}  // namespace
}  // namespace infini::cpu::trees

void infini::cpu::AddTrees(KernelList& list) {
  list.AddForAnyType(schema::TreeEnsemble::kName, "interleaved", trees::SupportsTrees,
                     trees::PrepareEnsemble);
}
