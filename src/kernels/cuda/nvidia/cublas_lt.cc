// Products on cuBLASLt. It is column-major, so it is asked for the transpose: output' = b' @ a'.
#include <algorithm>
#include <climits>
#include <map>
#include <mutex>

#include "kernels/cuda/device/runtime.h"
#include "kernels/cuda/nvidia/abi.h"
#include "kernels/cuda/nvidia/sdk_library.h"
#include "kernels/cuda/operators/libraries.h"

namespace infini::cuda {
namespace {

// What NVIDIA recommends for Hopper. A method takes only as much as it needs.
constexpr uint64_t kMaxLtWorkspace = uint64_t{32} << 20;
constexpr uintptr_t kLtWorkspaceAlignment = 256;

struct CublasLt {
  SdkLibrary library{StrCat("libcublasLt.so.", RuntimeMajorVersion())};
  INFINI_CUBLASLT_FUNCTIONS(INFINI_SDK_FUNCTION)

  CublasLt() {
    const size_t version = cublasLtGetVersion.call();
    if (static_cast<int>(version / 10000) != RuntimeMajorVersion()) {
      throw Error(StrCat(library.file(), " has version ", version,
                         ", but the kernels were built for CUDA ", RuntimeMajorVersion()),
                  Error::Kind::kDeviceNotFound);
    }
    // A framework that is loaded later gets this cuBLASLt, and needs the cuBLAS that belongs to it.
    try {
      SdkLibrary{StrCat("libcublas.so.", RuntimeMajorVersion())};
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
  }

  void Check(const char* function, int status) const {
    if (status == 0) return;
    throw Error(
        StrCat(function, " failed with ", cublasLtGetStatusName.call(status)),
        status == abi::kLtNoMemory ? Error::Kind::kOutOfMemory : Error::Kind::kDeviceFailure,
        status);
  }
};

const CublasLt& Lt() {
  static const CublasLt& lt = *new CublasLt;
  return lt;
}

template <typename Type, typename... Values>
void CallLt(const SdkFunction<Type>& function, Values... values) {
  Lt().Check(function.name, function.call(values...));
}

template <typename Type, typename... Values>
SdkObject CreateLt(const SdkFunction<Type>& create, const SdkFunction<int(void*)>& destroy,
                   Values... values) {
  void* object = nullptr;
  CallLt(create, &object, values...);
  return {object, destroy.call};
}

// The value's type must be the attribute's.
template <typename Value, typename Type>
void SetLt(const SdkFunction<Type>& set, const SdkObject& object, int attribute, Value value) {
  CallLt(set, object.get(), attribute, static_cast<const void*>(&value), sizeof(value));
}

// A handle serves every thread and stream, but one device.
void* LtHandle() {
  static std::mutex mutex;
  static auto& handles = *new std::map<int, void*>;
  const std::lock_guard lock(mutex);
  void*& handle = handles[CurrentDeviceIndex()];
  if (handle == nullptr) {
    void* created = nullptr;
    CallLt(Lt().cublasLtCreate, &created);
    handle = created;
  }
  return handle;
}

int LtTypeOf(DataType type) {
  if (type == DataType::kFloat32) return abi::kLtFloat32;
  return type == DataType::kFloat16 ? abi::kLtFloat16 : abi::kLtBFloat16;
}

// One of our matrices, as the column-major matrix whose columns are our contiguous lines.
struct LtMatrix {
  LtMatrix(int64_t our_rows, int64_t our_columns, const MatrixSteps& steps)
      : has_our_rows((our_columns == 1 || steps.column == 1) &&
                     (our_rows == 1 || steps.row >= our_columns)),
        rows(has_our_rows ? our_columns : our_rows),
        columns(has_our_rows ? our_rows : our_columns),
        leading(has_our_rows ? steps.row : steps.column),
        batch_step(steps.batch) {
    if (columns == 1) leading = rows;
  }

  bool FitsInts() const { return std::max({rows, columns, leading}) <= INT_MAX; }
  // What makes it the transpose of ours.
  int32_t form() const { return has_our_rows ? abi::kLtPlain : abi::kLtTransposed; }

  SdkObject Describe(DataType type, int64_t batch) const {
    SdkObject layout = CreateLt(Lt().cublasLtMatrixLayoutCreate, Lt().cublasLtMatrixLayoutDestroy,
                                LtTypeOf(type), rows, columns, leading);
    if (batch > 1) {
      const auto& set = Lt().cublasLtMatrixLayoutSetAttribute;
      SetLt<int32_t>(set, layout, abi::kLtBatchCount, static_cast<int32_t>(batch));
      SetLt<int64_t>(set, layout, abi::kLtBatchStep, batch_step);
    }
    return layout;
  }

  bool has_our_rows;
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int64_t batch_step;
};

// In cuBLASLt's letters: D = alpha * A @ B + beta * C.
struct LtMatrices {
  explicit LtMatrices(const Product& product)
      : a(product.depth, product.columns, product.b),
        b(product.rows, product.depth, product.a),
        c(product.rows, product.columns, product.has_addend ? product.addend : product.output),
        d(product.rows, product.columns, product.output) {}

  LtMatrix a;
  LtMatrix b;
  LtMatrix c;
  LtMatrix d;
};

class LtProduct {
 public:
  LtProduct(const Product& product, const LtMatrices& matrices, bool allows_tf32)
      : product_(product),
        handle_(LtHandle()),
        a_(matrices.a.Describe(product.input_type, product.batch)),
        b_(matrices.b.Describe(product.input_type, product.batch)),
        c_(matrices.c.Describe(product.output_type, product.batch)),
        d_(matrices.d.Describe(product.output_type, product.batch)),
        operation_(CreateLt(Lt().cublasLtMatmulDescCreate, Lt().cublasLtMatmulDescDestroy,
                            allows_tf32 && product.input_type == DataType::kFloat32
                                ? abi::kLtFactorsInTf32
                                : abi::kLtSumsInFloat32,
                            abi::kLtFloat32)) {
    const auto& set = Lt().cublasLtMatmulDescSetAttribute;
    SetLt<int32_t>(set, operation_, abi::kLtFormOfA, matrices.a.form());
    SetLt<int32_t>(set, operation_, abi::kLtFormOfB, matrices.b.form());
    if (product.activation.function == Unary::gelu_tanh) {
      SetLt<uint32_t>(set, operation_, abi::kLtEpilogue,
                      product.has_bias ? abi::kLtAddBiasAndGelu : abi::kLtGelu);
    } else if (product.has_bias) {
      SetLt<uint32_t>(set, operation_, abi::kLtEpilogue, abi::kLtAddBias);
    }
    for_aligned_ = Choose(kPackBytes, kPackBytes);
    for_unaligned_ = Choose(SizeOf(product.input_type), SizeOf(product.output_type));
  }

  bool has_method() const { return for_aligned_.has_value(); }

  size_t workspace_bytes() const {
    const auto of = [](const auto& choice) { return choice ? choice->workspace_bytes : 0; };
    const size_t bytes = std::max(of(for_aligned_), of(for_unaligned_));
    return bytes == 0 ? 0 : bytes + kLtWorkspaceAlignment;
  }

  bool Run(const ProductData& data, void* workspace, void* stream) const {
    const std::array<const void*, 5> pointers{data.a, data.b, data.addend, data.bias, data.output};
    const std::optional<abi::MatmulChoice>& choice =
        std::ranges::all_of(pointers, IsPackAligned) ? for_aligned_ : for_unaligned_;
    // Its choice has been seen to assume an aligned bias, whatever it was told.
    if (!choice || !IsPackAligned(data.bias)) return false;
    void* aligned = nullptr;
    if (choice->workspace_bytes > 0) {
      aligned = static_cast<std::byte*>(workspace) +
                -reinterpret_cast<uintptr_t>(workspace) % kLtWorkspaceAlignment;
    }
    const float beta = product_.has_addend ? product_.beta : 0;
    const void* c = product_.has_addend ? data.addend : data.output;

    std::unique_lock lock(bias_mutex_, std::defer_lock);
    if (product_.has_bias) {
      lock.lock();
      SetLt(Lt().cublasLtMatmulDescSetAttribute, operation_, abi::kLtBiasPointer, data.bias);
    }
    // In place, C and D must have one descriptor.
    const auto& multiply = Lt().cublasLtMatmul;
    const int status =
        multiply.call(handle_, operation_.get(), &product_.alpha, data.b, a_.get(), data.a,
                      b_.get(), &beta, c, c == data.output ? d_.get() : c_.get(), data.output,
                      d_.get(), &choice->algorithm, aligned, choice->workspace_bytes, stream);
    if (status == abi::kLtNotSupported) return false;
    Lt().Check(multiply.name, status);
    return true;
  }

 private:
  // For pointers that are aligned to so many bytes.
  std::optional<abi::MatmulChoice> Choose(size_t of_inputs, size_t of_output) {
    const SdkObject wishes =
        CreateLt(Lt().cublasLtMatmulPreferenceCreate, Lt().cublasLtMatmulPreferenceDestroy);
    const auto& set = Lt().cublasLtMatmulPreferenceSetAttribute;
    SetLt<uint64_t>(set, wishes, abi::kLtMaxWorkspace, kMaxLtWorkspace);
    // The other ways to join split sums round them to a 16-bit float, or add them in any order.
    SetLt<uint32_t>(set, wishes, abi::kLtReductions, abi::kLtReduceInComputeType);
    SetLt<uint32_t>(set, wishes, abi::kLtAlignmentOfA, of_inputs);
    SetLt<uint32_t>(set, wishes, abi::kLtAlignmentOfB, of_inputs);
    SetLt<uint32_t>(set, wishes, abi::kLtAlignmentOfC, of_output);
    SetLt<uint32_t>(set, wishes, abi::kLtAlignmentOfD, of_output);
    if (product_.has_bias) {
      // The choice goes by this pointer's alignment, and does not read through it.
      SetLt<uintptr_t>(Lt().cublasLtMatmulDescSetAttribute, operation_, abi::kLtBiasPointer,
                       kLtWorkspaceAlignment + kPackBytes);
    }
    abi::MatmulChoice choice{};
    int count = 0;
    const auto& search = Lt().cublasLtMatmulAlgoGetHeuristic;
    const int status = search.call(handle_, operation_.get(), a_.get(), b_.get(), c_.get(),
                                   d_.get(), wishes.get(), 1, &choice, &count);
    if (status == abi::kLtNotSupported) return std::nullopt;
    Lt().Check(search.name, status);
    return count > 0 && choice.status == 0 ? std::optional(choice) : std::nullopt;
  }

  Product product_;
  void* handle_;
  SdkObject a_;
  SdkObject b_;
  SdkObject c_;
  SdkObject d_;
  SdkObject operation_;
  mutable std::mutex bias_mutex_;  // The bias's pointer is part of the operation.
  std::optional<abi::MatmulChoice> for_aligned_;
  std::optional<abi::MatmulChoice> for_unaligned_;
};

}  // namespace

void LoadCublasLt() { Lt(); }

// Its ReLU turns NaN into 0. Its GELU is the one with tanh, of an accuracy that nothing promises.
bool LibraryHasActivation(const Activation& activation, DataType input_type) {
  return activation.function == Unary::gelu_tanh && IsHalf(input_type);
}

std::optional<LibraryCall<ProductData>> PrepareLibraryProduct(const Product& product,
                                                              bool allows_tf32) {
  const LtMatrices matrices(product);
  if (product.batch > INT_MAX ||
      !std::ranges::all_of(std::array{matrices.a, matrices.b, matrices.c, matrices.d},
                           &LtMatrix::FitsInts)) {
    return std::nullopt;
  }
  const auto prepared = std::make_shared<const LtProduct>(product, matrices, allows_tf32);
  if (!prepared->has_method()) return std::nullopt;
  return LibraryCall<ProductData>{"cublaslt.cuda", prepared->workspace_bytes(),
                                  std::bind_front(&LtProduct::Run, prepared)};
}

}  // namespace infini::cuda
