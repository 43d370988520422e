// Numbers to and from their decimal text, whatever the locale.
#include <charconv>
#include <cmath>
#include <limits>

#include "base/format.h"
#include "ops/text/dense.h"

namespace infini::ops::text {
namespace {

// Without the white space and the plus sign, which from_chars does not take.
std::string_view BareNumber(std::string_view text) {
  constexpr std::string_view kSpace = " \t\n\v\f\r";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  text = text.substr(0, text.find_last_not_of(kSpace) + 1);
  return text.starts_with('+') && !text.starts_with("+-") ? text.substr(1) : text;
}

template <typename Number>
std::optional<Number> ReadAll(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

// An integer may be written as a float, and is then truncated.
template <typename Number>
Number Parse(String string) {
  const std::string_view text = BareNumber(TextOf(string));
  if (const std::optional<Number> exact = ReadAll<Number>(text)) return *exact;
  using Limits = std::numeric_limits<Number>;
  const double real = std::trunc(ReadAll<double>(text).value_or(NAN));
  if (real >= static_cast<double>(Limits::lowest()) && real < static_cast<double>(Limits::max()))
    return static_cast<Number>(real);
  Fail("the string {} is not a number, or is out of range", Quoted(string));
}

std::string DecimalText(double number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "INF" : "-INF";
  return Format("{:.8g}", number);
}

std::string DecimalText(std::integral auto number) { return std::to_string(number); }

template <typename Visit>
Array WithNumberType(DataType dtype, const Visit& visit) {
  if (dtype == DataType::kFloat64) return visit(double{});
  return dtype == DataType::kUInt64 ? visit(uint64_t{}) : visit(int64_t{});
}

}  // namespace

TextOperator ParseNumbers(DataType to) {
  const auto run = [to](const Arrays& inputs, StringPool&) -> Arrays {
    return {WithNumberType(to, [&]<typename Number>(Number) {
      return Mapped<String>(inputs[0], to, &Parse<Number>);
    })};
  };
  return {"parse_numbers", run};
}

TextOperator FormatNumbers() {
  const auto run = [](const Arrays& inputs, StringPool& pool) -> Arrays {
    return {WithNumberType(inputs[0].view.dtype(), [&]<typename Number>(Number) {
      return Mapped<Number>(inputs[0], DataType::kString,
                            [&](Number number) { return pool.Intern(DecimalText(number)); });
    })};
  };
  return {"format_numbers", run};
}

}  // namespace infini::ops::text
