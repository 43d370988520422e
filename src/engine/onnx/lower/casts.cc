// Conversions between element types.
#include <cmath>

#include "engine/graph/keep_float32.h"
#include "engine/graph/text.h"
#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

double LargestOf(DataType dtype) {
  switch (dtype) {
    case DataType::kFloat8E4M3FN: return 448;
    case DataType::kFloat8E4M3FNUZ: return 240;
    case DataType::kFloat6E2M3FN: return 7.5;
    case DataType::kFloat6E3M2FN: return 28;
    case DataType::kFloat4E2M1FN: return 6;
    default: return 57344;
  }
}

// The core operator rounds to the nearest power, from which the other modes are one step away.
Term CastToPowerOfTwo(OnnxNode& node, Term x) {
  constexpr DataType kPower = DataType::kFloat8E8M0FNU;
  const std::string_view mode = node.Choice("round_mode", {"up", "down", "nearest"});
  x = x.Cast(DataType::kFloat64).Apply("abs");
  if (node.Flag("saturate", true)) x = x.Clamp(0x1p-127, 0x1p127);
  const Term nearest = x.Cast(kPower).Cast(x.dtype());
  if (mode == "up") x = Where(nearest < x, nearest * 2, nearest);
  if (mode == "down") x = Where(nearest > x, nearest / 2, nearest);
  return x.Cast(kPower);
}

Term CastTo(OnnxNode& node, DataType to) {
  Term x = node.Input(0);
  // Floats go on from float64, so that they saturate and round as asked.
  if (x.dtype() == DataType::kString || to == DataType::kString)
    x = CastText(Rounded(x), IsStorageFloat(to) || IsHalf(to) ? DataType::kFloat64 : to);
  if (to == DataType::kFloat8E8M0FNU) return CastToPowerOfTwo(node, x);
  node.Ignore("round_mode");
  const bool saturates = node.Flag("saturate", true) && IsStorageFloat(to);
  if (saturates) return CastSaturating(x, to, node.opset());
  const Term y = (to == DataType::kBool ? Term(Rounded(x)) : x).Cast(to);
  if (to != x.dtype()) NoteWrittenCast(x, y);
  return y;
}

}  // namespace

Term CastSaturating(Term x, DataType to, int64_t opset) {
  if (!IsFloat(x.dtype())) x = x.Cast(DataType::kFloat64);
  Term bounded = x.Clamp(-LargestOf(to), LargestOf(to));
  const bool has_one_zero = to == DataType::kFloat8E4M3FNUZ || to == DataType::kFloat8E5M2FNUZ;
  if (has_one_zero && opset < 24) bounded = Where(x.Apply("abs") < HUGE_VAL, bounded, NAN);
  return bounded.Cast(to);
}

void AddCastLowerings(Lowerings& lowerings) {
  lowerings["Cast"] = [](OnnxNode& node) { return CastTo(node, ToDataType(node.Int("to"))); };
  lowerings["CastLike"] = [](OnnxNode& node) { return CastTo(node, node.Input(1).dtype()); };
  lowerings["BitCast"] = [](OnnxNode& node) {
    if (node.Input(0).dtype() == DataType::kString) Fail("strings have no bits to cast");
    return node.Input(0).Apply("bit_cast",
                               {{"to", std::string(NameOf(ToDataType(node.Int("to"))))}});
  };
}

}  // namespace infini::engine::onnx
