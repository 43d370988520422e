// cuDNN's forward convolution, for dense tensors.
// INFINI_SIM_FAULT may be other_cudnn, partial_cudnn, no_method or late_refusal. With
// fast_channels_first or fast_implicit_gemm it has four methods, and the named ones are the
// fastest.
#include <functional>
#include <map>
#include <numeric>

#include "library.h"

namespace sim {
namespace {

constexpr int kLaunchFailed = 5000;
constexpr int kWinograd = 6;

// A tensor or a filter. The channels are named second, wherever they lie.
struct Shape {
  Element type = Element::kFloat32;
  std::vector<int> sizes = {};
  bool is_channels_last = true;

  int64_t Pixels() const {
    return std::accumulate(sizes.begin() + 2, sizes.end(), int64_t{1}, std::multiplies{});
  }
  int64_t Index(int64_t image, int64_t pixel, int64_t channel) const {
    return is_channels_last ? (image * Pixels() + pixel) * sizes[1] + channel
                            : (image * sizes[1] + channel) * Pixels() + pixel;
  }
  Reach ReachFrom(const void* data) const {
    return {data, Pixels() * sizes[0] * sizes[1] * SizeOf(type)};
  }
};

struct Settings {
  std::vector<int> pads;
  std::vector<int> strides;
  std::vector<int> dilations;
  int groups = 1;
  int math = abi::kDnnMathWithTf32;
};

template <typename Work>
int DnnStatus(const Work& work) {
  const int status = Status(work);
  return status == 0 ? 0 : status == 1 ? abi::kDnnBadParameter : kLaunchFailed;
}

int SetShape(void* shape, int format, int type, int rank, const int* sizes) {
  const std::map<int, Element> types = {{abi::kDnnFloat32, Element::kFloat32},
                                        {abi::kDnnFloat16, Element::kFloat16},
                                        {abi::kDnnBFloat16, Element::kBFloat16}};
  return DnnStatus([&] {
    SIM_RULE(format == abi::kDnnChannelsLast || format == abi::kDnnChannelsFirst);
    SIM_RULE(types.contains(type) && (rank == 4 || rank == 5));
    SIM_RULE(*std::min_element(sizes, sizes + rank) > 0);
    *static_cast<Shape*>(shape) = {
        types.at(type), {sizes, sizes + rank}, format == abi::kDnnChannelsLast};
  });
}

bool HasSeveralMethods() {
  return IsPlanted("fast_channels_first") || IsPlanted("fast_implicit_gemm");
}

// The simulated clock counts pieces of work.
int ExtraWorkOf(int algorithm, const Shape& x) {
  const bool is_slow = (IsPlanted("fast_channels_first") && x.is_channels_last) ||
                       (IsPlanted("fast_implicit_gemm") && algorithm != abi::kDnnImplicitGemm);
  return is_slow ? 10 : 0;
}

size_t WorkspaceOf(int algorithm) { return algorithm == abi::kDnnImplicitGemm ? 0 : 600; }

struct Convolution {
  Convolution(void* handle, void* of_x, void* of_w, void* of_settings, void* of_y)
      : x(*static_cast<Shape*>(of_x)),
        w(*static_cast<Shape*>(of_w)),
        y(*static_cast<Shape*>(of_y)),
        settings(*static_cast<Settings*>(of_settings)),
        is_tf32(settings.math != abi::kDnnMathWithoutTf32) {
    const size_t rank = settings.pads.size() + 2;
    SIM_RULE(static_cast<Handle*>(handle)->device == CurrentDevice());
    SIM_RULE(x.sizes.size() == rank && w.sizes.size() == rank && y.sizes.size() == rank);
    SIM_RULE(x.type == w.type && x.type == y.type && x.sizes[0] == y.sizes[0]);
    SIM_RULE(x.sizes[1] == w.sizes[1] * settings.groups && y.sizes[1] == w.sizes[0]);
    SIM_RULE(x.is_channels_last == w.is_channels_last && x.is_channels_last == y.is_channels_last);
    SIM_RULE(w.sizes[0] % settings.groups == 0);
    for (size_t axis = 0; axis + 2 < rank; ++axis) {
      const int slack = x.sizes[axis + 2] + 2 * settings.pads[axis] -
                        (w.sizes[axis + 2] - 1) * settings.dilations[axis] - 1;
      SIM_RULE(slack >= 0 && y.sizes[axis + 2] == slack / settings.strides[axis] + 1);
    }
  }

  // The input's pixel under a tap of an output pixel, or -1 in the padding.
  int64_t PixelUnder(int64_t pixel, int64_t tap) const {
    int64_t under = 0;
    int64_t step = 1;
    for (size_t axis = settings.pads.size(); axis-- > 0;) {
      const int64_t position = pixel % y.sizes[axis + 2] * settings.strides[axis] +
                               tap % w.sizes[axis + 2] * settings.dilations[axis] -
                               settings.pads[axis];
      if (position < 0 || position >= x.sizes[axis + 2]) return -1;
      under += position * step;
      step *= x.sizes[axis + 2];
      pixel /= y.sizes[axis + 2];
      tap /= w.sizes[axis + 2];
    }
    return pixel * step + under;
  }

  void Run(const void* input, const void* weight, void* output) const {
    const int64_t filters = w.sizes[0];
    const int64_t group_filters = filters / settings.groups;
    const int64_t taps = w.Pixels();
    const int64_t depth = taps * w.sizes[1];
    std::vector<float> by_depth(depth * filters);
    for (int64_t index = 0; index < std::ssize(by_depth); ++index) {
      const int64_t k = index / filters;
      by_depth[index] =
          Load(w.type, weight, w.Index(index % filters, k / w.sizes[1], k % w.sizes[1]), is_tf32);
    }
    for (int64_t pixel = 0; pixel < y.sizes[0] * y.Pixels(); ++pixel) {
      std::vector<double> sums(filters);
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t under = PixelUnder(pixel, tap);
        const int64_t first_channel = x.Index(under / x.Pixels(), under % x.Pixels(), 0);
        const int64_t channel_step = x.Index(0, 0, 1);
        for (int64_t channel = 0; under >= 0 && channel < x.sizes[1]; ++channel) {
          const double value = Load(x.type, input, first_channel + channel * channel_step, is_tf32);
          const float* weights = &by_depth[(tap * w.sizes[1] + channel % w.sizes[1]) * filters];
          const int64_t first = channel / w.sizes[1] * group_filters;
          for (int64_t filter = first; filter < first + group_filters; ++filter) {
            sums[filter] += value * weights[filter];
          }
        }
      }
      for (int64_t filter = 0; filter < filters; ++filter) {
        Store(y.type, output, y.Index(pixel / y.Pixels(), pixel % y.Pixels(), filter),
              sums[filter]);
      }
    }
  }

  Shape x;
  Shape w;
  Shape y;
  Settings settings;
  bool is_tf32;
};

}  // namespace

SIM_API size_t cudnnGetVersion() { return 91900; }
SIM_API size_t cudnnGetCudartVersion() {
  return IsPlanted("other_cudnn") ? 11080 : SIM_CUDA_MAJOR * 1000;
}

SIM_API const char* cudnnGetErrorString(int status) {
  return status == abi::kDnnBadParameter ? "CUDNN_STATUS_BAD_PARAM"
                                         : "CUDNN_STATUS_EXECUTION_FAILED";
}

SIM_API int cudnnCreate(void** handle) {
  return DnnStatus([&] { CreateHandle(handle); });
}

SIM_API int cudnnSetStream(void* handle, void* stream) {
  static_cast<Handle*>(handle)->stream = stream;
  return 0;
}

SIM_API int cudnnCreateTensorDescriptor(void** tensor) { return Create<Shape>(tensor); }
SIM_API int cudnnDestroyTensorDescriptor(void* tensor) { return Destroy<Shape>(tensor); }
SIM_API int cudnnSetTensorNdDescriptorEx(void* tensor, int format, int type, int rank,
                                         const int* sizes) {
  return SetShape(tensor, format, type, rank, sizes);
}

SIM_API int cudnnCreateFilterDescriptor(void** filter) { return Create<Shape>(filter); }
SIM_API int cudnnDestroyFilterDescriptor(void* filter) { return Destroy<Shape>(filter); }
SIM_API int cudnnSetFilterNdDescriptor(void* filter, int type, int format, int rank,
                                       const int* sizes) {
  return SetShape(filter, format, type, rank, sizes);
}

SIM_API int cudnnCreateConvolutionDescriptor(void** settings) { return Create<Settings>(settings); }
SIM_API int cudnnDestroyConvolutionDescriptor(void* settings) {
  return Destroy<Settings>(settings);
}

SIM_API int cudnnSetConvolutionNdDescriptor(void* settings, int rank, const int* pads,
                                            const int* strides, const int* dilations, int mode,
                                            int compute_type) {
  return DnnStatus([&] {
    SIM_RULE(mode == abi::kDnnCorrelation && compute_type == abi::kDnnFloat32);
    for (int axis = 0; axis < rank; ++axis) {
      SIM_RULE(pads[axis] >= 0 && strides[axis] > 0 && dilations[axis] > 0);
    }
    *static_cast<Settings*>(settings) = {
        {pads, pads + rank}, {strides, strides + rank}, {dilations, dilations + rank}};
  });
}

SIM_API int cudnnSetConvolutionGroupCount(void* settings, int groups) {
  static_cast<Settings*>(settings)->groups = groups;
  return groups > 0 ? 0 : abi::kDnnBadParameter;
}

SIM_API int cudnnSetConvolutionMathType(void* settings, int math) {
  static_cast<Settings*>(settings)->math = math;
  return 0;
}

// Its first two suggestions must not be taken.
SIM_API int cudnnGetConvolutionForwardAlgorithm_v7(void* handle, void* x, void* w, void* settings,
                                                   void* y, int wanted, int* count,
                                                   abi::ConvolutionChoice* choices) {
  return DnnStatus([&] {
    const Convolution checked(handle, x, w, settings, y);
    *count = std::min(wanted, HasSeveralMethods() ? 4 : 3);
    const int algorithms[] = {kWinograd, abi::kDnnExplicitGemm, abi::kDnnIndexedGemm,
                              abi::kDnnImplicitGemm};
    for (int index = 0; index < *count; ++index) {
      choices[index] = {};
      choices[index].algorithm = algorithms[index];
      if (algorithms[index] == abi::kDnnExplicitGemm) choices[index].status = abi::kDnnNotSupported;
    }
  });
}

SIM_API int cudnnGetConvolutionForwardWorkspaceSize(void* handle, void* x, void* w, void* settings,
                                                    void* y, int algorithm, size_t* bytes) {
  if (IsPlanted("partial_cudnn")) return abi::kDnnLacksLibrary;
  if (IsPlanted("no_method")) return abi::kDnnNotSupported + 2;
  if (!static_cast<Shape*>(x)->is_channels_last && !HasSeveralMethods())
    return abi::kDnnNotSupported;
  // Nothing promises a method for groups in bfloat16.
  if (static_cast<Settings*>(settings)->groups > 1 &&
      static_cast<Shape*>(x)->type == Element::kBFloat16) {
    return abi::kDnnNotSupported;
  }
  *bytes = WorkspaceOf(algorithm);
  return DnnStatus([&] { const Convolution checked(handle, x, w, settings, y); });
}

SIM_API int cudnnConvolutionForward(void* handle, const void* alpha, void* x_shape, const void* x,
                                    void* w_shape, const void* w, void* settings, int algorithm,
                                    void* workspace, size_t workspace_bytes, const void* beta,
                                    void* y_shape, void* y) {
  if (IsPlanted("late_refusal")) return abi::kDnnNotSupported;
  return DnnStatus([&] {
    const Convolution convolution(handle, x_shape, w_shape, settings, y_shape);
    SIM_RULE(*static_cast<const float*>(alpha) == 1 && *static_cast<const float*>(beta) == 0);
    SIM_RULE(algorithm <= abi::kDnnIndexedGemm && workspace_bytes >= WorkspaceOf(algorithm));
    SIM_RULE(IsAligned(x, 16) && IsAligned(w, 16) && IsAligned(y, 16) && IsAligned(workspace, 16));
    std::vector<Reach> reaches = {convolution.x.ReachFrom(x), convolution.w.ReachFrom(w),
                                  convolution.y.ReachFrom(y)};
    if (workspace_bytes > 0) reaches.push_back({workspace, workspace_bytes});
    for (int work = 0; work < ExtraWorkOf(algorithm, convolution.x); ++work) {
      Compute(static_cast<Handle*>(handle)->stream, {}, [] {});
    }
    Compute(static_cast<Handle*>(handle)->stream, reaches, [=] {
      Scribble(workspace, workspace_bytes);
      convolution.Run(x, w, y);
    });
  });
}

INFINI_CUDNN_FUNCTIONS(SIM_CHECK_TYPE)

}  // namespace sim
