#include <charconv>

#include "base/format.h"
#include "infini/engine/model.h"

namespace infini {
namespace {

int ThreadsFrom(std::string_view text) {
  int count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc{} || end != text.data() + text.size() || count < 1)
    Fail("threads must be a whole number from 1 up, but is \"{}\"", text);
  return count;
}

bool FlagFrom(std::string_view name, std::string_view text) {
  if (text != "0" && text != "1") Fail("{} must be 0 or 1, but is \"{}\"", name, text);
  return text == "1";
}

Weights WeightsFrom(std::string_view text) {
  if (text == "int8") return Weights::kInt8;
  if (text == "int4") return Weights::kInt4;
  if (text != "exact") Fail("weights must be exact, int8 or int4, but is \"{}\"", text);
  return Weights::kExact;
}

}  // namespace

void LoadOptions::Set(std::string_view name, std::string_view value) {
  if (name == "device") {
    device = value;
  } else if (name == "threads") {
    threads = ThreadsFrom(value);
  } else if (name == "precision") {
    precision = ops::PrecisionFromName(value);
  } else if (name == "weights") {
    weights = WeightsFrom(value);
  } else if (name == "last_position") {
    last_position.emplace_back(value);
  } else if (name == "optimize") {
    optimize = FlagFrom(name, value);
  } else if (name == "fallback") {
    fallback = FlagFrom(name, value);
  } else if (name == "capture_graphs") {
    capture_graphs = FlagFrom(name, value);
  } else {
    Fail(
        "there is no option \"{}\"; use device, threads, precision, weights, last_position, "
        "optimize, fallback or capture_graphs",
        name);
  }
}

}  // namespace infini
