#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "infini/export.h"
#include "infini/ops/layout.h"

namespace infini::ops {

// A size: a number, or a polynomial over symbols that stand for non-negative integers.
// Shape rules are written over Dim, so one rule serves the optimiser and the run.
class INFINI_API Dim {
 public:
  Dim(std::int64_t number = 0) : number_(number) {}

  // A new symbol, equal only to its own copies.
  static Dim Unknown();

  bool is_number() const { return terms_ == nullptr; }
  // Throws Error unless is_number().
  std::int64_t number() const;
  // True if no value of the symbols makes it negative.
  bool IsNonNegative() const;
  // True if it cannot equal `other`. Dims that are neither == nor Differs may be either at run
  // time.
  bool Differs(const Dim& other) const;
  std::string ToString() const;

  // These throw Error on overflow.
  Dim operator+(const Dim& other) const;
  Dim operator-(const Dim& other) const;
  Dim operator*(const Dim& other) const;
  // Rounds down. The divisor must be positive.
  Dim FloorDivide(std::int64_t divisor) const;
  // The quotient, if the division provably leaves no remainder.
  std::optional<Dim> DivideExactly(const Dim& divisor) const;

  // Provably equal. There is no !=, which would be taken for Differs.
  bool operator==(const Dim& other) const {
    return is_number() && other.is_number() ? number_ == other.number_ : HasTermsOf(other);
  }

 private:
  struct Terms;

  explicit Dim(Terms terms);
  static Dim Symbol(std::string name);
  Terms ToTerms() const;
  bool HasTermsOf(const Dim& other) const;

  std::int64_t number_ = 0;
  std::shared_ptr<const Terms> terms_;
};

using Dims = std::vector<Dim>;

INFINI_API Dims ToDims(const Sizes& sizes);
// Empty unless every entry is a number.
INFINI_API std::optional<Sizes> ToSizes(const Dims& dims);
INFINI_API std::string ToString(const Dims& dims);

}  // namespace infini::ops
