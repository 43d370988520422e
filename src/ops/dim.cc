#include "infini/ops/dim.h"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <map>
#include <utility>

#include "base/arithmetic.h"

namespace infini::ops {
namespace {

// The symbols of one term, sorted; empty for the constant term.
using Product = std::vector<std::string>;

// A larger expression tells the optimiser nothing, and becomes a new symbol.
constexpr size_t kMaxTerms = 16;
constexpr size_t kMaxDegree = 8;
constexpr size_t kMaxSymbolLength = 256;

int64_t FloorQuotient(int64_t value, int64_t divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

}  // namespace

struct Dim::Terms {
  std::map<Product, int64_t> coefficients;

  void Add(const Product& product, int64_t coefficient) {
    int64_t& sum = coefficients[product];
    sum = CheckedAdd(sum, coefficient);
    if (sum == 0) coefficients.erase(product);
  }
};

Dim::Dim(Terms terms) {
  const auto& coefficients = terms.coefficients;
  if (coefficients.empty()) return;
  if (coefficients.size() == 1 && coefficients.begin()->first.empty()) {
    number_ = coefficients.begin()->second;
    return;
  }
  terms_ = std::make_shared<const Terms>(std::move(terms));
  const bool too_large = terms_->coefficients.size() > kMaxTerms ||
                         std::ranges::any_of(terms_->coefficients, [](const auto& term) {
                           return term.first.size() > kMaxDegree;
                         });
  if (too_large) *this = IsNonNegative() ? Unknown() : Unknown() - Unknown();
}

Dim Dim::Symbol(std::string name) {
  Terms terms;
  terms.Add({std::move(name)}, 1);
  return Dim(std::move(terms));
}

Dim Dim::Unknown() {
  static std::atomic<uint64_t> count{0};
  return Symbol(Format("s{}", count++));
}

Dim::Terms Dim::ToTerms() const {
  if (!is_number()) return *terms_;
  Terms terms;
  terms.Add({}, number_);
  return terms;
}

int64_t Dim::number() const {
  if (!is_number()) Fail("the size {} is not known yet", ToString());
  return number_;
}

bool Dim::IsNonNegative() const {
  if (is_number()) return number_ >= 0;
  return std::ranges::all_of(terms_->coefficients,
                             [](const auto& term) { return term.second > 0; });
}

bool Dim::Differs(const Dim& other) const {
  if (is_number() && other.is_number()) return number_ != other.number_;
  const auto is_negative = [](const Dim& dim) { return dim.is_number() && dim.number_ < 0; };
  return (IsNonNegative() && is_negative(other)) || (other.IsNonNegative() && is_negative(*this));
}

std::string Dim::ToString() const {
  if (is_number()) return std::to_string(number_);
  const auto term_text = [](const auto& term) {
    const auto& [product, coefficient] = term;
    const std::string symbols = Join(product, std::identity{}, "*");
    if (product.empty()) return std::to_string(coefficient);
    return coefficient == 1 ? symbols : Format("{}*{}", coefficient, symbols);
  };
  return Join(terms_->coefficients, term_text, " + ");
}

Dim Dim::operator+(const Dim& other) const {
  if (is_number() && other.is_number()) return CheckedAdd(number_, other.number_);
  Terms sum = ToTerms();
  for (const auto& [product, coefficient] : other.ToTerms().coefficients) {
    sum.Add(product, coefficient);
  }
  return Dim(std::move(sum));
}

Dim Dim::operator-(const Dim& other) const { return *this + other * -1; }

Dim Dim::operator*(const Dim& other) const {
  if (is_number() && other.is_number()) return CheckedMultiply(number_, other.number_);
  Terms result;
  const Terms right_terms = other.ToTerms();
  for (const auto& [left, left_coefficient] : ToTerms().coefficients) {
    for (const auto& [right, right_coefficient] : right_terms.coefficients) {
      Product product;
      std::ranges::merge(left, right, std::back_inserter(product));
      result.Add(product, CheckedMultiply(left_coefficient, right_coefficient));
    }
  }
  return Dim(std::move(result));
}

Dim Dim::FloorDivide(int64_t divisor) const {
  if (is_number()) return FloorQuotient(number_, divisor);
  // Taking out the whole part leaves a non-negative rest with one spelling, so equal quotients
  // get the same symbol.
  Terms whole;
  Terms rest_terms;
  for (const auto& [product, coefficient] : terms_->coefficients) {
    const int64_t quotient = FloorQuotient(coefficient, divisor);
    whole.Add(product, quotient);
    rest_terms.Add(product, coefficient - CheckedMultiply(quotient, divisor));
  }
  const Dim rest(std::move(rest_terms));
  if (rest.is_number()) return Dim(std::move(whole));
  const std::string name = Format("(({})/{})", rest.ToString(), divisor);
  return Dim(std::move(whole)) + (name.size() > kMaxSymbolLength ? Unknown() : Symbol(name));
}

std::optional<Dim> Dim::DivideExactly(const Dim& divisor) const {
  const Terms divisor_terms = divisor.ToTerms();
  if (divisor_terms.coefficients.size() != 1) return std::nullopt;
  const auto& [symbols, factor] = *divisor_terms.coefficients.begin();
  if (factor < 0) return std::nullopt;

  Terms quotient;
  for (const auto& [product, coefficient] : ToTerms().coefficients) {
    if (coefficient % factor != 0 || !std::ranges::includes(product, symbols)) return std::nullopt;
    Product remaining;
    std::ranges::set_difference(product, symbols, std::back_inserter(remaining));
    quotient.Add(remaining, coefficient / factor);
  }
  return Dim(std::move(quotient));
}

bool Dim::HasTermsOf(const Dim& other) const {
  return !is_number() && !other.is_number() && terms_->coefficients == other.terms_->coefficients;
}

Dims ToDims(const Sizes& sizes) { return {sizes.begin(), sizes.end()}; }

std::optional<Sizes> ToSizes(const Dims& dims) {
  Sizes sizes;
  for (const Dim& dim : dims) {
    if (!dim.is_number()) return std::nullopt;
    sizes.push_back(dim.number());
  }
  return sizes;
}

std::string ToString(const Dims& dims) {
  // Symbols are the optimiser's own, and would mean nothing to a reader.
  return "[" + Join(dims, [](const Dim& dim) { return dim.is_number() ? dim.ToString() : "?"; }) +
         "]";
}

}  // namespace infini::ops
