// cuBLASLt's matmul: column-major, and strict about leading dimensions, alignment and workspace.
// INFINI_SIM_FAULT may be old_cublas, no_method, no_epilogue or late_refusal.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "library.h"

namespace sim {
namespace {

constexpr int kExecutionFailed = 13;
constexpr size_t kWantedWorkspace = 1000;
// Leave to use TensorFloat-32 is no promise that it is used.
constexpr int64_t kLeastWorkForTf32 = 1 << 22;

struct Matrix {
  Element type;
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int32_t batch = 1;
  int64_t batch_step = 0;

  int64_t Index(int64_t matrix, int64_t row, int64_t column) const {
    return matrix * batch_step + column * leading + row;
  }
  Reach ReachFrom(const void* data) const {
    return {data, (Index(batch - 1, rows - 1, columns - 1) + 1) * SizeOf(type)};
  }
};

struct Operation {
  int compute_type;
  int32_t form_of_a = abi::kLtPlain;
  int32_t form_of_b = abi::kLtPlain;
  uint32_t epilogue = 1;
  const void* bias = nullptr;
};

struct Preference {
  uint64_t max_workspace = 0;
  uint32_t reductions = 7;
  uint32_t alignments[4] = {256, 256, 256, 256};
};

// The contents of an algorithm.
enum Need { kAlignmentOfBias = 4, kWorkspace = 5 };

template <typename T>
int Set(T& field, const void* value, size_t bytes) {
  if (bytes != sizeof(T)) return abi::kLtInvalidValue;
  std::memcpy(static_cast<void*>(&field), value, bytes);
  return 0;
}

template <typename Work>
int LtStatus(const Work& work) {
  const int status = Status(work);
  return status == 0 ? 0 : status == 1 ? abi::kLtInvalidValue : kExecutionFailed;
}

double Gelu(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

// D = alpha * A @ B + beta * C + bias, and perhaps the GELU of that.
struct Matmul {
  Matmul(void* handle, void* of_operation, void* of_a, void* of_b, void* of_c, void* of_d)
      : operation(*static_cast<Operation*>(of_operation)),
        a(*static_cast<Matrix*>(of_a)),
        b(*static_cast<Matrix*>(of_b)),
        c(*static_cast<Matrix*>(of_c)),
        d(*static_cast<Matrix*>(of_d)),
        turns_a(operation.form_of_a == abi::kLtTransposed),
        turns_b(operation.form_of_b == abi::kLtTransposed),
        has_bias(operation.epilogue == abi::kLtAddBias ||
                 operation.epilogue == abi::kLtAddBiasAndGelu),
        has_gelu(operation.epilogue == abi::kLtGelu ||
                 operation.epilogue == abi::kLtAddBiasAndGelu),
        depth(turns_a ? a.rows : a.columns),
        is_tf32(operation.compute_type == abi::kLtFactorsInTf32 &&
                d.rows * d.columns * depth >= kLeastWorkForTf32) {
    SIM_RULE(static_cast<Handle*>(handle)->device == CurrentDevice());
    for (const Matrix& matrix : {a, b, c, d}) {
      SIM_RULE(matrix.rows > 0 && matrix.columns > 0 && matrix.leading >= matrix.rows);
      SIM_RULE(matrix.batch == d.batch && matrix.batch > 0 && matrix.batch_step >= 0);
    }
    SIM_RULE(d.batch == 1 || d.batch_step > 0);
    SIM_RULE((turns_a ? a.columns : a.rows) == d.rows &&
             (turns_b ? b.rows : b.columns) == d.columns);
    SIM_RULE((turns_b ? b.columns : b.rows) == depth && c.rows == d.rows && c.columns == d.columns);
    SIM_RULE(a.type == b.type && c.type == d.type &&
             (d.type == a.type || d.type == Element::kFloat32));
    SIM_RULE(operation.compute_type != abi::kLtFactorsInTf32 || a.type == Element::kFloat32);
    SIM_RULE(has_bias == (operation.bias != nullptr));
  }

  // Gives A @ B for one matrix of the batch, column by column.
  std::vector<double> Multiply(int64_t matrix, const void* of_a, const void* of_b) const {
    std::vector<float> left(d.rows * depth);
    for (int64_t index = 0; index < std::ssize(left); ++index) {
      const int64_t row = index % d.rows;
      const int64_t k = index / d.rows;
      left[index] =
          Load(a.type, of_a, turns_a ? a.Index(matrix, k, row) : a.Index(matrix, row, k), is_tf32);
    }
    std::vector<double> sums(d.rows * d.columns);
    for (int64_t column = 0; column < d.columns; ++column) {
      for (int64_t k = 0; k < depth; ++k) {
        const double right =
            Load(b.type, of_b, turns_b ? b.Index(matrix, column, k) : b.Index(matrix, k, column),
                 is_tf32);
        for (int64_t row = 0; row < d.rows; ++row) {
          sums[column * d.rows + row] += left[k * d.rows + row] * right;
        }
      }
    }
    return sums;
  }

  void Run(float alpha, const void* of_a, const void* of_b, float beta, const void* of_c,
           void* of_d) const {
    for (int64_t matrix = 0; matrix < d.batch; ++matrix) {
      const std::vector<double> sums = Multiply(matrix, of_a, of_b);
      for (int64_t index = 0; index < std::ssize(sums); ++index) {
        const int64_t row = index % d.rows;
        const int64_t column = index / d.rows;
        double result = alpha == 0 ? 0 : alpha * sums[index];
        if (beta != 0) result += double{beta} * Load(c.type, of_c, c.Index(matrix, row, column));
        if (has_bias) result += Load(d.type, operation.bias, row);
        if (has_gelu) result = Gelu(result);
        Store(d.type, of_d, d.Index(matrix, row, column), result);
      }
    }
  }

  Operation operation;
  Matrix a;
  Matrix b;
  Matrix c;
  Matrix d;
  bool turns_a;
  bool turns_b;
  bool has_bias;
  bool has_gelu;
  int64_t depth;
  bool is_tf32;
};

}  // namespace

SIM_API size_t cublasLtGetVersion() {
  return IsPlanted("old_cublas") ? 110806 : SIM_CUDA_MAJOR * 10000 + 100;
}

SIM_API const char* cublasLtGetStatusName(int status) {
  return status == abi::kLtInvalidValue ? "CUBLAS_STATUS_INVALID_VALUE"
                                        : "CUBLAS_STATUS_EXECUTION_FAILED";
}

SIM_API int cublasLtCreate(void** handle) {
  return LtStatus([&] { CreateHandle(handle); });
}

SIM_API int cublasLtMatrixLayoutCreate(void** layout, int type, uint64_t rows, uint64_t columns,
                                       int64_t leading) {
  const std::map<int, Element> types = {{abi::kLtFloat32, Element::kFloat32},
                                        {abi::kLtFloat16, Element::kFloat16},
                                        {abi::kLtBFloat16, Element::kBFloat16}};
  if (!types.contains(type)) return abi::kLtInvalidValue;
  return Create(layout, Matrix{types.at(type), static_cast<int64_t>(rows),
                               static_cast<int64_t>(columns), leading});
}

SIM_API int cublasLtMatrixLayoutSetAttribute(void* layout, int attribute, const void* value,
                                             size_t bytes) {
  Matrix& matrix = *static_cast<Matrix*>(layout);
  if (attribute == abi::kLtBatchCount) return Set(matrix.batch, value, bytes);
  return attribute == abi::kLtBatchStep ? Set(matrix.batch_step, value, bytes)
                                        : abi::kLtInvalidValue;
}

SIM_API int cublasLtMatrixLayoutDestroy(void* layout) { return Destroy<Matrix>(layout); }

SIM_API int cublasLtMatmulDescCreate(void** operation, int compute_type, int scale_type) {
  const bool is_known =
      compute_type == abi::kLtSumsInFloat32 || compute_type == abi::kLtFactorsInTf32;
  if (!is_known || scale_type != abi::kLtFloat32) return abi::kLtInvalidValue;
  return Create(operation, Operation{compute_type});
}

SIM_API int cublasLtMatmulDescSetAttribute(void* described, int attribute, const void* value,
                                           size_t bytes) {
  Operation& operation = *static_cast<Operation*>(described);
  switch (attribute) {
    case abi::kLtFormOfA: return Set(operation.form_of_a, value, bytes);
    case abi::kLtFormOfB: return Set(operation.form_of_b, value, bytes);
    case abi::kLtEpilogue: return Set(operation.epilogue, value, bytes);
    case abi::kLtBiasPointer: return Set(operation.bias, value, bytes);
    default: return abi::kLtInvalidValue;
  }
}

SIM_API int cublasLtMatmulDescDestroy(void* operation) { return Destroy<Operation>(operation); }

SIM_API int cublasLtMatmulPreferenceCreate(void** preference) {
  return Create<Preference>(preference);
}

SIM_API int cublasLtMatmulPreferenceSetAttribute(void* described, int attribute, const void* value,
                                                 size_t bytes) {
  Preference& preference = *static_cast<Preference*>(described);
  if (attribute == abi::kLtMaxWorkspace) return Set(preference.max_workspace, value, bytes);
  if (attribute == abi::kLtReductions) return Set(preference.reductions, value, bytes);
  if (attribute < abi::kLtAlignmentOfA || attribute > abi::kLtAlignmentOfD)
    return abi::kLtInvalidValue;
  return Set(preference.alignments[attribute - abi::kLtAlignmentOfA], value, bytes);
}

SIM_API int cublasLtMatmulPreferenceDestroy(void* preference) {
  return Destroy<Preference>(preference);
}

// The algorithm needs all the alignment that it was promised, and a deep one needs a workspace.
SIM_API int cublasLtMatmulAlgoGetHeuristic(void* handle, void* operation, void* a, void* b, void* c,
                                           void* d, void* wishes, int wanted,
                                           abi::MatmulChoice* choice, int* count) {
  const bool has_epilogue = static_cast<Operation*>(operation)->epilogue != Operation{}.epilogue;
  if (IsPlanted("no_method") || (IsPlanted("no_epilogue") && has_epilogue))
    return abi::kLtNotSupported;
  return LtStatus([&] {
    const Matmul matmul(handle, operation, a, b, c, d);
    const Preference& preference = *static_cast<Preference*>(wishes);
    SIM_RULE(wanted > 0 && preference.reductions == abi::kLtReduceInComputeType);
    *choice = {};
    std::ranges::copy(preference.alignments, choice->algorithm.opaque);
    const uintptr_t bias = reinterpret_cast<uintptr_t>(matmul.operation.bias) | 256;
    choice->algorithm.opaque[kAlignmentOfBias] = bias & -bias;
    choice->workspace_bytes =
        matmul.depth > 32 ? std::min(kWantedWorkspace, preference.max_workspace) : 0;
    choice->algorithm.opaque[kWorkspace] = choice->workspace_bytes;
    *count = 1;
  });
}

SIM_API int cublasLtMatmul(void* handle, void* operation, const void* alpha, const void* a,
                           void* a_layout, const void* b, void* b_layout, const void* beta,
                           const void* c, void* c_layout, void* d, void* d_layout,
                           const abi::MatmulAlgorithm* algorithm, void* workspace,
                           size_t workspace_bytes, void* stream) {
  if (IsPlanted("late_refusal")) return abi::kLtNotSupported;
  return LtStatus([&] {
    const Matmul matmul(handle, operation, a_layout, b_layout, c_layout, d_layout);
    const uint64_t* needs = algorithm->opaque;
    SIM_RULE(IsAligned(a, needs[0]) && IsAligned(b, needs[1]) && IsAligned(c, needs[2]) &&
             IsAligned(d, needs[3]));
    SIM_RULE(IsAligned(matmul.operation.bias, needs[kAlignmentOfBias]));
    SIM_RULE(workspace_bytes >= needs[kWorkspace] && IsAligned(workspace, 256));
    SIM_RULE(c != d || c_layout == d_layout);
    std::vector<Reach> reaches = {matmul.a.ReachFrom(a), matmul.b.ReachFrom(b),
                                  matmul.c.ReachFrom(c), matmul.d.ReachFrom(d)};
    if (matmul.has_bias)
      reaches.push_back({matmul.operation.bias, matmul.d.rows * SizeOf(matmul.d.type)});
    if (workspace_bytes > 0) reaches.push_back({workspace, workspace_bytes});
    Compute(
        stream, reaches,
        [=, alpha = *static_cast<const float*>(alpha), beta = *static_cast<const float*>(beta)] {
          Scribble(workspace, workspace_bytes);
          matmul.Run(alpha, a, b, beta, c, d);
        });
  });
}

INFINI_CUBLASLT_FUNCTIONS(SIM_CHECK_TYPE)

}  // namespace sim
