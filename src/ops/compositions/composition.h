// Functions that are short compositions of core operators, and the words they are written in.
// One that is named after a function of PyTorch or BLAS means what that does.
#pragma once

#include <functional>
#include <initializer_list>
#include <string_view>

#include "base/format.h"
#include "ops/eager/composer.h"
#include "ops/functions/functions.h"
#include "ops/rules.h"

namespace infini::ops::compositions {

using Body = std::function<void(Composer&)>;

// `signature` lists the parameters, as in "input, bias?, int axis=-1, out out". Tensors are inputs
// unless they have `out`, `inout` or, for a list, `tensors` before them, and `?` marks what may be
// None. A setting is a bool, int, float, str or ints, and a number's default is whole.
Form FormOf(std::string_view signature, Body body);

// Adds a function that only the C API calls.
void Declare(Functions& functions, std::string name, std::string_view signature, Body body);

// Adds a function of the public list. `op` does its work, and its kernel is the one reported.
void Publish(Functions& functions, std::string name, std::string_view op, std::string summary,
             std::string_view signature, Body body);

// Gives the function a first form with only some of the parameters of its last. The rest keep their
// defaults.
void AddShortForm(Function& function, std::string_view signature);

void DeclareAttentionForms(Functions& functions);
void DeclareCaches(Functions& functions);
void DeclareConvolutions(Functions& functions);
void DeclareExperts(Functions& functions);
void DeclareQuantized(Functions& functions);
void DeclareRouting(Functions& functions);
void DeclareSampling(Functions& functions);
void DeclareStatefulLayers(Functions& functions);
void DeclareTokens(Functions& functions);
void DeclareWithNumbers(Functions& functions);
void DeclareInfiniLmNames(Functions& functions);  // After all others.

// These give the functions that only the C API calls.
void DeclareAttentionFormsForC(Functions& functions);
void DeclareCachesForC(Functions& functions);
void DeclareExpertsForC(Functions& functions);
void DeclareQuantizedForC(Functions& functions);
void DeclareRoutingForC(Functions& functions);
void DeclareTokensForC(Functions& functions);
void DeclareAlgebra(Functions& functions);
void DeclareBlas(Functions& functions);
void DeclareImages(Functions& functions);
void DeclareLosses(Functions& functions);
void DeclarePointwise(Functions& functions);
void DeclareRearrangements(Functions& functions);
void DeclareStatistics(Functions& functions);

// Every shape is known here.
Sizes ShapeOf(const Expression& x);
int64_t SizeAt(const Expression& x, int64_t axis);
int64_t CountOf(const Expression& x);
int64_t AxisOf(const Expression& x, int64_t axis);  // Counted from the start.
// Gives x, or throws Error. -1 stands for any size, and `form` names the axes.
Expression Shaped(const Expression& x, std::string_view name, const Sizes& shape,
                  std::string_view form);
Expression OfRank(const Expression& x, std::string_view name, size_t rank, std::string_view form);
// Gives x, whose integers must lie from 0 to `highest` when the call runs.
Expression InRange(const Expression& x, std::string_view name, int64_t highest);
Expression OfType(Composer& call, const char* name, DataType dtype);
// The core operators take NaN for their default scale, so a caller may not pass that.
double ScaleOrDefault(const Composer& call, const char* name);
// The position of a string among the choices, or Error.
size_t Choose(const Composer& call, const char* name,
              std::initializer_list<std::string_view> choices);

Expression Reshaped(const Expression& x, const Sizes& shape);  // One size may be -1.
Expression Expanded(const Expression& x, const Sizes& shape);
Expression Permuted(const Expression& x, Ints order);
Expression Swapped(const Expression& x, int64_t first, int64_t second);
Expression Sliced(const Expression& x, int64_t axis, int64_t begin, int64_t end, int64_t step = 1);
Expression Flipped(const Expression& x, int64_t axis);
Expression Picked(const Expression& x, int64_t axis, int64_t index);  // The axis is dropped.
Expression Joined(const Expressions& parts, int64_t axis);
Expression Gathered(const Expression& x, const Expression& indices, int64_t axis);
// The gate and the other half of the last axis. `name` is the weight that gave x.
std::pair<Expression, Expression> GateAndUp(const Expression& x, std::string_view name);
// 0, 1, ... up to the count, in the graph of `like`.
Expression Counting(const Expression& like, int64_t count);
// The largest or smallest k along an axis, and their indices.
Expressions TopOf(Composer& call, const Expression& x, int64_t k, int64_t axis,
                  bool largest = true);

// No axes means all.
Expression Reduced(std::string_view op, const Expression& x, const Sizes& axes, bool keeps_axes);
inline Expression SumOver(const Expression& x, int64_t axis) {
  return Reduced("reduce_sum", x, {axis}, false);
}
// The p-norm along an axis, which is kept. p may be 0 or infinite.
Expression NormOver(const Expression& x, double p, int64_t axis);

inline Expression Where(const Expression& condition, const Expression& a, const Expression& b) {
  return condition.With("where", {a, b});
}
inline Expression Equal(const Expression& a, const Expression& b) { return a.With("equal", {b}); }
inline Expression Max(const Expression& a, const Expression& b) { return a.With("maximum", {b}); }
inline Expression Min(const Expression& a, const Expression& b) { return a.With("minimum", {b}); }
inline Expression Abs(const Expression& x) { return x.Apply("abs"); }
inline Expression MatMul(const Expression& a, const Expression& b) { return a.With("matmul", {b}); }
Expression Softplus(const Expression& x, double beta, double threshold);
Expression Hypot(const Expression& a, const Expression& b);

// The caches are [blocks, block size, ...], and the keys and values [tokens, ...].
void WriteCaches(Composer& call, const Expression& key_cache, const Expression& value_cache,
                 const Expression& keys, const Expression& values, const Expression& slots);
// A float tensor as float32. Throws Error if that would round it.
Expression AtMostFloat32(Composer& call, const char* name);
// grouped_matmul with a weight [groups, out, in / 2] and its scales, by their names.
Expression MultiplyByMxfp4(Composer& call, const Expression& x, const char* packed,
                           const char* scales, const Expression& groups, const Expression& bias);

}  // namespace infini::ops::compositions
