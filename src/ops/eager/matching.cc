#include "ops/eager/matching.h"

#include <algorithm>
#include <array>

#include "base/format.h"

namespace infini::ops {
namespace {

using Given = Argument::Kind;
using Wanted = Formal::Kind;

// In the order of the two enums.
constexpr std::array kGivenNames = {
    "None",    "a tensor", "a list of tensors",  "an integer",
    "a float", "a string", "a list of integers", "a list of floats"};
constexpr std::array kWantedNames = {
    "a tensor",   "a list of tensors", "a tensor", "a tensor",           "a bool",
    "an integer", "a number",          "a string", "a list of integers", "a list of numbers"};

bool IsSetting(const Formal& formal) { return formal.kind >= Wanted::kBool; }

bool MayBeAbsent(const Formal& formal) {
  return !formal.default_text.empty() || formal.kind == Wanted::kOutput;
}

bool Accepts(const Formal& formal, const Argument& argument) {
  const Given given = argument.kind;
  if (given == Given::kNone) return MayBeAbsent(formal);
  switch (formal.kind) {
    case Wanted::kInput:
    case Wanted::kOutput:
    case Wanted::kUpdated: return given == Given::kTensor;
    // An empty list has no type of item.
    case Wanted::kInputs:
      return given == Given::kTensors || (given == Given::kInts && argument.count == 0);
    case Wanted::kBool:
    case Wanted::kInt: return given == Given::kInt;
    case Wanted::kFloat: return given == Given::kFloat || given == Given::kInt;
    case Wanted::kString: return given == Given::kString;
    case Wanted::kInts: return given == Given::kInts || given == Given::kInt;
    case Wanted::kFloats: return given == Given::kFloats || given == Given::kInts;
  }
  return false;
}

// The first output also answers to "out".
size_t FindFormal(const Form& form, std::string_view name) {
  auto found = std::ranges::find(form.formals, name, &Formal::name);
  if (found == form.formals.end() && name == "out") {
    found = std::ranges::find(form.formals, Wanted::kOutput, &Formal::kind);
  }
  return found - form.formals.begin();
}

// Fills `match` as far as the arguments fit its form, and says what went wrong, if anything.
std::string TryForm(ArgumentList arguments, Match& match) {
  const Form& form = *match.form;
  const std::vector<Formal>& formals = form.formals;
  std::vector<bool> is_taken(formals.size());
  size_t next = 0;
  for (const Argument& argument : arguments) {
    const bool is_named = !argument.name.empty();
    const bool passes_settings =
        !is_named && argument.kind == Given::kTensor && form.style == Form::Style::kPlain;
    while (passes_settings && next < formals.size() && IsSetting(formals[next]) &&
           MayBeAbsent(formals[next])) {
      ++next;
    }
    const size_t index = is_named ? FindFormal(form, argument.name) : next++;
    if (is_named && index == formals.size()) {
      return Format("there is no argument \"{}\"", argument.name);
    }
    if (index == formals.size()) return "there are too many arguments";
    const Formal& formal = formals[index];
    if (is_taken[index]) return Format("{} is given twice", formal.name);
    if (!Accepts(formal, argument)) {
      return Format("{} must be {}, but is {}", formal.name,
                    kWantedNames[static_cast<size_t>(formal.kind)],
                    kGivenNames[static_cast<size_t>(argument.kind)]);
    }
    is_taken[index] = argument.kind != Given::kNone;
    match.formal_of.push_back(index);
  }
  for (size_t index = 0; index < formals.size(); ++index) {
    if (is_taken[index] || MayBeAbsent(formals[index])) continue;
    return Format("{} is missing", formals[index].name);
  }
  return "";
}

}  // namespace

std::string Function::Describe(const Form& form) const {
  const auto describe = [](const Formal& formal) {
    return formal.default_text.empty() ? formal.name : formal.name + "=" + formal.default_text;
  };
  return Format("{}({})", name, Join(form.formals, describe));
}

std::string Function::NameOfArgument(ArgumentList arguments, size_t position) const {
  const Match match =
      WithContext([&] { return name; }, [&] { return MatchArguments(*this, arguments); });
  const std::string_view given = arguments[position].name;
  return given.empty() ? match.form->formals[match.formal_of[position]].name : std::string(given);
}

Match MatchArguments(const Function& function, ArgumentList arguments) {
  // The complaint comes from the form that took the most arguments.
  std::string complaint;
  size_t most = 0;
  std::vector<std::string> usages;
  for (const Form& form : function.forms) {
    Match match{&form, {}};
    std::string problem = TryForm(arguments, match);
    if (problem.empty()) return match;
    if (match.formal_of.size() >= most) {
      most = match.formal_of.size();
      complaint = std::move(problem);
    }
    std::string usage = function.Describe(form);
    if (std::ranges::count(usages, usage) == 0) usages.push_back(std::move(usage));
  }
  Fail(Error::Kind::kArgument, "{}; call {}", complaint, Join(usages, std::identity{}, " or "));
}

}  // namespace infini::ops
