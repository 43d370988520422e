// Convolution on cuDNN.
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

constexpr int kCudnnMajor = 9;
constexpr size_t kMaxDnnWorkspace = size_t{512} << 20;

struct Cudnn {
  SdkLibrary library{StrCat("libcudnn.so.", kCudnnMajor)};
  INFINI_CUDNN_FUNCTIONS(INFINI_SDK_FUNCTION)

  Cudnn() {
    LoadCublasLt();  // cuDNN asks the loader for it by name.
    const size_t version = cudnnGetVersion.call();
    const auto runtime = static_cast<int>(cudnnGetCudartVersion.call() / 1000);
    if (version / 10000 != kCudnnMajor || runtime != RuntimeMajorVersion()) {
      throw Error(
          StrCat(library.file(), " has version ", version, " for CUDA ", runtime,
                 ", but the kernels need cuDNN ", kCudnnMajor, " for CUDA ", RuntimeMajorVersion()),
          Error::Kind::kDeviceNotFound);
    }
  }

  void Check(const char* function, int status) const {
    if (status == 0) return;
    const bool lacks_memory = status == abi::kDnnNoHostMemory || status == abi::kDnnNoDeviceMemory;
    throw Error(StrCat(function, " failed with ", cudnnGetErrorString.call(status)),
                lacks_memory ? Error::Kind::kOutOfMemory : Error::Kind::kDeviceFailure, status);
  }
};

const Cudnn& Dnn() {
  static const Cudnn& dnn = *new Cudnn;
  return dnn;
}

template <typename Type, typename... Values>
void CallDnn(const SdkFunction<Type>& function, Values... values) {
  Dnn().Check(function.name, function.call(values...));
}

// Gives false if cuDNN has no method. Its statuses are grouped by thousands.
template <typename Type, typename... Values>
bool TryDnn(const SdkFunction<Type>& function, Values... values) {
  const int status = function.call(values...);
  const bool is_badly_installed =
      status == abi::kDnnWrongDriver || status == abi::kDnnWrongRuntime ||
      status == abi::kDnnLacksPrerequisite || status == abi::kDnnLacksLibrary;
  if (status / 1000 * 1000 == abi::kDnnNotSupported && !is_badly_installed) return false;
  Dnn().Check(function.name, status);
  return true;
}

SdkObject CreateDnn(const SdkFunction<int(void**)>& create,
                    const SdkFunction<int(void*)>& destroy) {
  void* object = nullptr;
  CallDnn(create, &object);
  return {object, destroy.call};
}

// A handle serves one thread at a time. Those of a thread that ends go to the next one, since the
// runtime may be gone by then, and could not destroy them.
class ThreadHandles {
 public:
  ~ThreadHandles() {
    const std::lock_guard lock(Idle().mutex);
    Idle().by_device.insert(by_device_.begin(), by_device_.end());
  }

  static void* ForCurrentDevice() {
    thread_local ThreadHandles own;
    const int device = CurrentDeviceIndex();
    if (!own.by_device_.contains(device)) own.by_device_.emplace(device, Take(device));
    return own.by_device_.at(device);
  }

 private:
  struct IdleHandles {
    std::mutex mutex;
    std::multimap<int, void*> by_device;
  };

  static IdleHandles& Idle() {
    static IdleHandles& idle = *new IdleHandles;
    return idle;
  }

  static void* Take(int device) {
    const std::lock_guard lock(Idle().mutex);
    if (const auto idle = Idle().by_device.extract(device)) return idle.mapped();
    void* handle = nullptr;
    CallDnn(Dnn().cudnnCreate, &handle);
    return handle;
  }

  std::map<int, void*> by_device_;
};

int DnnTypeOf(DataType type) {
  if (type == DataType::kFloat32) return abi::kDnnFloat32;
  return type == DataType::kFloat16 ? abi::kDnnFloat16 : abi::kDnnBFloat16;
}

int DnnLayoutOf(const Convolution& convolution) {
  return convolution.is_channels_last ? abi::kDnnChannelsLast : abi::kDnnChannelsFirst;
}

using AxisField = int64_t ops::WindowAxis::*;

// `sizes`, and then one field of each axis.
std::vector<int64_t> ListOf(std::vector<int64_t> sizes, const Convolution& convolution,
                            AxisField field) {
  for (const ops::WindowAxis& axis : convolution.axes) {
    sizes.push_back(axis.*field);
  }
  return sizes;
}

std::vector<int> AsInts(const std::vector<int64_t>& numbers) {
  return {numbers.begin(), numbers.end()};
}

// cuDNN names the channels second, whatever the layout.
struct DnnShapes {
  explicit DnnShapes(const Convolution& conv)
      : input(ListOf({conv.images, conv.input_channels}, conv, &ops::WindowAxis::input)),
        weight(ListOf({conv.output_channels, conv.input_channels / conv.groups}, conv,
                      &ops::WindowAxis::kernel)),
        output(ListOf({conv.images, conv.output_channels}, conv, &ops::WindowAxis::output)) {}

  // It counts a tensor's elements in an int.
  bool FitInts() const {
    return std::ranges::all_of(std::array{&input, &weight, &output}, [](const auto* shape) {
      return ops::Layout::Dense(*shape).count() <= INT_MAX;
    });
  }

  std::vector<int64_t> input;
  std::vector<int64_t> weight;
  std::vector<int64_t> output;
};

SdkObject DescribeTensor(const Convolution& convolution, const std::vector<int64_t>& shape) {
  SdkObject tensor =
      CreateDnn(Dnn().cudnnCreateTensorDescriptor, Dnn().cudnnDestroyTensorDescriptor);
  CallDnn(Dnn().cudnnSetTensorNdDescriptorEx, tensor.get(), DnnLayoutOf(convolution),
          DnnTypeOf(convolution.type), static_cast<int>(shape.size()), AsInts(shape).data());
  return tensor;
}

SdkObject DescribeFilter(const Convolution& convolution, const std::vector<int64_t>& shape) {
  SdkObject filter =
      CreateDnn(Dnn().cudnnCreateFilterDescriptor, Dnn().cudnnDestroyFilterDescriptor);
  CallDnn(Dnn().cudnnSetFilterNdDescriptor, filter.get(), DnnTypeOf(convolution.type),
          DnnLayoutOf(convolution), static_cast<int>(shape.size()), AsInts(shape).data());
  return filter;
}

SdkObject DescribeConvolution(const Convolution& convolution, bool allows_tf32) {
  SdkObject described =
      CreateDnn(Dnn().cudnnCreateConvolutionDescriptor, Dnn().cudnnDestroyConvolutionDescriptor);
  const auto list = [&](AxisField field) { return AsInts(ListOf({}, convolution, field)); };
  CallDnn(Dnn().cudnnSetConvolutionNdDescriptor, described.get(),
          static_cast<int>(convolution.axes.size()), list(&ops::WindowAxis::pad_begin).data(),
          list(&ops::WindowAxis::stride).data(), list(&ops::WindowAxis::dilation).data(),
          abi::kDnnCorrelation, abi::kDnnFloat32);
  CallDnn(Dnn().cudnnSetConvolutionGroupCount, described.get(),
          static_cast<int>(convolution.groups));
  const int of_float32 = allows_tf32 ? abi::kDnnMathWithTf32 : abi::kDnnMathWithoutTf32;
  CallDnn(Dnn().cudnnSetConvolutionMathType, described.get(),
          IsHalf(convolution.type) ? abi::kDnnMathOnTensorCores : of_float32);
  return described;
}

class DnnConvolution {
 public:
  DnnConvolution(const Convolution& convolution, const DnnShapes& shapes, bool allows_tf32)
      : input_(DescribeTensor(convolution, shapes.input)),
        weight_(DescribeFilter(convolution, shapes.weight)),
        output_(DescribeTensor(convolution, shapes.output)),
        convolution_(DescribeConvolution(convolution, allows_tf32)) {}

  struct Algorithm {
    int number;
    size_t workspace_bytes;
  };

  std::vector<Algorithm> Algorithms() const {
    const std::vector<Algorithm> suggested = Usable(Suggestions());
    return suggested.empty() ? Usable({abi::kDnnIndexedGemm, abi::kDnnImplicitGemm}) : suggested;
  }

  bool Run(Algorithm algorithm, const ConvolutionData& data, void* workspace, void* stream) const {
    if (!IsPackAligned(data.input) || !IsPackAligned(data.weight) || !IsPackAligned(data.output))
      return false;
    const float one = 1;
    const float zero = 0;
    void* handle = ThreadHandles::ForCurrentDevice();
    CallDnn(Dnn().cudnnSetStream, handle, stream);
    return TryDnn(Dnn().cudnnConvolutionForward, handle, &one, input_.get(), data.input,
                  weight_.get(), data.weight, convolution_.get(), algorithm.number,
                  algorithm.workspace_bytes > 0 ? workspace : nullptr, algorithm.workspace_bytes,
                  &zero, output_.get(), data.output);
  }

 private:
  std::vector<Algorithm> Usable(const std::vector<int>& numbers) const {
    std::vector<Algorithm> usable;
    for (const int number : numbers) {
      size_t bytes = 0;
      if (std::ranges::count(usable, number, &Algorithm::number) == 0 &&
          TryDnn(Dnn().cudnnGetConvolutionForwardWorkspaceSize, ThreadHandles::ForCurrentDevice(),
                 input_.get(), weight_.get(), convolution_.get(), output_.get(), number, &bytes) &&
          bytes <= kMaxDnnWorkspace) {
        usable.push_back({number, bytes});
      }
    }
    return usable;
  }

  // The likeliest to be fast comes first. Winograd's and Fourier's methods are left out, since they
  // round more and spread an infinity.
  std::vector<int> Suggestions() const {
    std::vector<abi::ConvolutionChoice> choices(2 * abi::kDnnAlgorithmCount);  // With each math.
    int count = 0;
    if (!TryDnn(Dnn().cudnnGetConvolutionForwardAlgorithm_v7, ThreadHandles::ForCurrentDevice(),
                input_.get(), weight_.get(), convolution_.get(), output_.get(),
                static_cast<int>(choices.size()), &count, choices.data())) {
      count = 0;
    }
    choices.resize(count);
    std::vector<int> candidates;
    for (const abi::ConvolutionChoice& choice : choices) {
      if (choice.status == 0 && choice.algorithm <= abi::kDnnExplicitGemm) {
        candidates.push_back(choice.algorithm);
      }
    }
    return candidates;
  }

  SdkObject input_;
  SdkObject weight_;
  SdkObject output_;
  SdkObject convolution_;
};

}  // namespace

std::vector<LibraryCall<ConvolutionData>> PrepareLibraryConvolutions(const Convolution& convolution,
                                                                     bool allows_tf32) {
  const DnnShapes shapes(convolution);
  if (!shapes.FitInts()) return {};
  const auto prepared = std::make_shared<const DnnConvolution>(convolution, shapes, allows_tf32);
  std::vector<LibraryCall<ConvolutionData>> calls;
  for (const DnnConvolution::Algorithm& algorithm : prepared->Algorithms()) {
    calls.push_back({"cudnn.cuda", algorithm.workspace_bytes,
                     std::bind_front(&DnnConvolution::Run, prepared, algorithm), algorithm.number});
  }
  return calls;
}

}  // namespace infini::cuda
