// Einsum, as batched matrix products of two operands at a time.
#include <algorithm>
#include <cctype>
#include <utility>

#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

// A letter, or below 0 an axis of the ellipsis, counted from its end.
using Labels = std::vector<int>;

bool Contains(const Labels& labels, int label) { return std::ranges::count(labels, label) > 0; }

Labels InOrder(std::initializer_list<Labels> parts) {
  Labels all;
  for (const Labels& part : parts) {
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

Labels ParseLabels(std::string_view text, int64_t ellipsis_rank) {
  Labels labels;
  for (bool may_have_ellipsis = true; !text.empty();) {
    if (text.starts_with("...") && std::exchange(may_have_ellipsis, false)) {
      for (int64_t axis = -ellipsis_rank; axis < 0; ++axis) {
        labels.push_back(static_cast<int>(axis));
      }
      text.remove_prefix(3);
    } else if (std::isalpha(static_cast<unsigned char>(text[0])) != 0 &&
               labels.size() < ops::kMaxRank) {
      labels.push_back(static_cast<unsigned char>(text[0]));
      text.remove_prefix(1);
    } else {
      Fail("the equation makes no sense at \"{}\"", text);
    }
  }
  return labels;
}

struct Labelled {
  Term value;
  Labels labels;

  int64_t AxisOf(int label) const { return std::ranges::find(labels, label) - labels.begin(); }

  // A size of 1 takes that of the other operand, and sizes that differ otherwise are an error.
  void RepeatToMatch(const Labelled& other, int label) {
    const int64_t axis = AxisOf(label);
    const Dim& size = value->info.shape.value()[axis];
    const Dim& other_size = other.value->info.shape.value()[other.AxisOf(label)];
    // With a known size, the other one is checked when it is repeated, and a weight stays constant.
    if (size == other_size || (size.Differs(1) && !other_size.is_number())) return;
    Pieces shape(labels.size(), 1);
    shape[axis] = other.value.Size(other.AxisOf(label));
    value = value.Expand(shape);
  }

  Term Ordered(const Labels& order) const {
    ops::Ints permutation;
    for (const int label : order) {
      permutation.push_back(AxisOf(label));
    }
    return value.Transpose(permutation);
  }

  // Until no label is repeated.
  void TakeDiagonals() {
    for (int64_t second = std::ssize(labels) - 1; second > 0; --second) {
      const int label = labels[second];
      const int64_t first = AxisOf(label);
      if (first == second) continue;
      const Term square = value.MoveAxis(second, -1).MoveAxis(first, -1);
      const Term size = square.Size(-1);
      value = square.Reshape({square.Shape(0, -2), size * size})
                  .With("slice", {size * 0, size * size, List(value.graph(), {-1}), size + 1})
                  .MoveAxis(-1, first);
      labels.erase(labels.begin() + second);
    }
  }

  void SumAllBut(const std::function<bool(int)>& is_needed) {
    Pieces axes;
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      if (!is_needed(labels[axis])) axes.emplace_back(axis);
    }
    if (!axes.empty()) value = value.Reduce("reduce_sum", axes, false);
    std::erase_if(labels, std::not_fn(is_needed));
  }
};

Labelled ParseOperand(std::string_view text, Term value) {
  const int64_t letters = std::ssize(ParseLabels(text, 0));
  const bool has_ellipsis = text.find('.') != std::string_view::npos;
  const Labels labels =
      ParseLabels(text, has_ellipsis ? std::max<int64_t>(value.Rank() - letters, 0) : 0);
  Labelled operand{value.WithRank(std::ssize(labels), Format("[{}]", text)).Widened(), labels};
  operand.TakeDiagonals();
  return operand;
}

Labelled Contract(Labelled a, Labelled b, const std::function<bool(int)>& is_needed) {
  a.SumAllBut([&](int label) { return is_needed(label) || Contains(b.labels, label); });
  b.SumAllBut([&](int label) { return is_needed(label) || Contains(a.labels, label); });
  Labels batch;
  Labels summed;
  Labels rows;
  Labels columns;
  for (const int label : a.labels) {
    Labels& shared = is_needed(label) ? batch : summed;
    (Contains(b.labels, label) ? shared : rows).push_back(label);
  }
  std::ranges::copy_if(b.labels, std::back_inserter(columns),
                       [&](int label) { return !Contains(a.labels, label); });

  for (const int label : summed) {
    a.RepeatToMatch(b, label);
    b.RepeatToMatch(a, label);
  }
  const Term left = a.Ordered(InOrder({batch, rows, summed}));
  const Term right = b.Ordered(InOrder({batch, summed, columns}));
  const int64_t begin = std::ssize(batch);
  const auto as_matrices = [&](Term x, int64_t middle) {
    return x.Reshape({x.Shape(0, begin), x.Count(begin, middle), x.Count(middle)});
  };
  const int64_t rows_end = begin + std::ssize(rows);
  const int64_t summed_end = begin + std::ssize(summed);
  const Term product = Combine(summed.empty() ? "mul" : "matmul", as_matrices(left, rows_end),
                               as_matrices(right, summed_end));
  return {product.Reshape(
              {product.Shape(0, begin), left.Shape(begin, rows_end), right.Shape(summed_end)}),
          InOrder({batch, rows, columns})};
}

// Without an arrow: the ellipsis, and then the letters that appear once, in order.
Labels OutputLabels(std::string_view equation, int64_t ellipsis_rank) {
  if (const size_t arrow = equation.find("->"); arrow != std::string_view::npos) {
    return ParseLabels(equation.substr(arrow + 2), ellipsis_rank);
  }
  Labels labels = ParseLabels("...", ellipsis_rank);
  for (int letter = 'A'; letter <= 'z'; ++letter) {
    if (std::ranges::count(equation, letter) == 1) labels.push_back(letter);
  }
  return labels;
}

Term Einsum(OnnxNode& node) {
  std::string equation(node.String("equation", ""));
  std::erase(equation, ' ');
  const Terms inputs = node.Inputs();
  std::string_view rest = std::string_view(equation).substr(0, equation.find("->"));
  if (std::ranges::count(rest, ',') + 1 != std::ssize(inputs)) {
    Fail("the equation \"{}\" does not fit {} input(s)", equation, inputs.size());
  }
  std::vector<Labelled> operands;
  std::map<int, int64_t> uses;  // By the operands that are still to come.
  for (const Term input : inputs) {
    const size_t comma = std::min(rest.find(','), rest.size());
    for (const int label :
         operands.emplace_back(ParseOperand(rest.substr(0, comma), input)).labels) {
      ++uses[label];
    }
    rest.remove_prefix(std::min(comma + 1, rest.size()));
  }
  const Labels output =
      OutputLabels(equation, uses.empty() ? 0 : std::max(-uses.begin()->first, 0));
  for (const int label : output) {
    if (!uses.contains(label) || std::ranges::count(output, label) > 1) {
      Fail("in \"{}\", each letter of the result must appear once, and in an input", equation);
    }
  }

  const auto is_needed = [&](int label) { return uses[label] > 0 || Contains(output, label); };
  const auto take = [&](std::vector<Labelled>::iterator next) {
    Labelled operand = std::move(*next);
    operands.erase(next);
    std::ranges::for_each(operand.labels, [&](int label) { --uses[label]; });
    return operand;
  };
  Labelled result = take(operands.begin());
  while (!operands.empty()) {
    // The one that shares most, since an outer product on the way could be huge.
    const auto shared_labels = [&](const Labelled& other) {
      return std::ranges::count_if(other.labels, std::bind_front(Contains, result.labels));
    };
    const Labelled next = take(std::ranges::max_element(operands, {}, shared_labels));
    result = Contract(result, next, is_needed);
  }
  result.SumAllBut(is_needed);
  return result.Ordered(output).Cast(inputs[0].dtype());
}

}  // namespace

void AddEinsumLowerings(Lowerings& lowerings) { lowerings["Einsum"] = Einsum; }

}  // namespace infini::engine::onnx
