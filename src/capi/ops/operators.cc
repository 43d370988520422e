// The C operators. Each only puts its arguments in the order of a C++ operator.
#include <utility>

#include "capi/ops/descriptors.h"

namespace {

namespace ops = infini::ops;
using infini::Error;
using infini::Fail;
using infini::Require;
using infini::capi::Guard;
using Descriptor = InfiniopDescriptor*;
using TensorDescriptor = infiniopTensorDescriptor_t;

struct NamedTensor {
  const char* name;
  TensorDescriptor descriptor;
};

template <typename Make>
infiniStatus_t CreateWith(infiniopHandle_t handle, Descriptor* descriptor, const Make& make) {
  return Guard([&] {
    *Require(descriptor, "descriptor") = nullptr;
    *descriptor = make(*Require(handle, "handle"));
  });
}

template <typename Op>
infiniStatus_t Create(infiniopHandle_t handle, Descriptor* descriptor, TensorDescriptor out,
                      std::initializer_list<NamedTensor> inputs,
                      std::initializer_list<ops::Argument> settings = {}) {
  return CreateWith(handle, descriptor, [&](const InfiniopHandle& owner) {
    std::vector<ops::Tensor> tensors;
    for (const NamedTensor& input : inputs) {
      tensors.push_back(owner.TensorOf(input.descriptor, input.name));
    }
    return new InfiniopDescriptor(owner, Op::function(), std::move(tensors), settings,
                                  owner.TensorOf(out, "out"));
  });
}

// All descriptors have one C type, so the compiler cannot see a mix-up.
template <typename Op>
Descriptor Checked(Descriptor descriptor) {
  const ops::Function& own = Require(descriptor, "descriptor")->function;
  if (own.name != Op::kName) {
    Fail(Error::Kind::kArgument, "descriptor was created for {}, not for {}", own.name, Op::kName);
  }
  return descriptor;
}

template <typename Op>
infiniStatus_t GetWorkspaceSize(Descriptor descriptor, size_t* size) {
  return Guard(
      [&] { *Require(size, "size") = Checked<Op>(descriptor)->call.workspace_size_in_bytes(); });
}

template <typename Op>
infiniStatus_t Run(Descriptor descriptor, void* workspace, size_t workspace_size, void* stream,
                   void* out, std::initializer_list<const void*> inputs,
                   std::initializer_list<ops::Argument> settings = {}) {
  return Guard([&] {
    // Given none, the C++ operator would allocate its own, which a C caller does not expect.
    const size_t needed = Checked<Op>(descriptor)->call.workspace_size_in_bytes();
    if (workspace_size < needed) {
      Fail(Error::Kind::kWorkspace, "workspace_size is {}, but {} bytes are needed", workspace_size,
           needed);
    }
    ops::Handle handle;
    handle.set_stream(stream);
    handle.set_workspace(workspace);
    handle.set_workspace_size_in_bytes(workspace_size);
    descriptor->Run(handle, out, inputs, {settings.begin(), settings.size()});
  });
}

template <typename Op>
infiniStatus_t Destroy(Descriptor descriptor) {
  return Guard([&] { delete Checked<Op>(descriptor); });
}

// A factor whose matrix serves the whole batch of c, with that batch written out.
ops::Tensor WithBatchOf(const ops::Tensor& c, const ops::Tensor& factor) {
  const bool is_shared = factor.ndim() == 2 || (factor.ndim() == 3 && factor.size(0) == 1);
  if (!is_shared || c.ndim() < 2 || c.ndim() > 3) return factor;
  ops::Tensor matrix(nullptr, {factor.size(-2), factor.size(-1)}, factor.dtype(), c.device(),
                     {factor.stride(-2), factor.stride(-1)});
  if (c.ndim() == 2) return matrix;
  return {nullptr,
          {c.size(0), matrix.size(0), matrix.size(1)},
          matrix.dtype(),
          c.device(),
          {0, matrix.stride(0), matrix.stride(1)}};
}

}  // namespace

// It is prepared with a beta other than 0, which needs the most workspace.
infiniStatus_t infiniopCreateGemmDescriptor(infiniopHandle_t handle, Descriptor* descriptor,
                                            TensorDescriptor c, TensorDescriptor a,
                                            TensorDescriptor b) {
  return CreateWith(handle, descriptor, [&](const InfiniopHandle& owner) {
    const ops::Tensor output = owner.TensorOf(c, "c");
    return new InfiniopDescriptor(
        owner, ops::Gemm::function(),
        {WithBatchOf(output, owner.TensorOf(a, "a")), WithBatchOf(output, owner.TensorOf(b, "b"))},
        {1.0, 1.0}, output);
  });
}

infiniStatus_t infiniopGetGemmWorkspaceSize(Descriptor descriptor, size_t* size) {
  return GetWorkspaceSize<ops::Gemm>(descriptor, size);
}

infiniStatus_t infiniopGemm(Descriptor descriptor, void* workspace, size_t workspace_size, void* c,
                            const void* a, const void* b, float alpha, float beta, void* stream) {
  return Run<ops::Gemm>(descriptor, workspace, workspace_size, stream, c, {a, b}, {alpha, beta});
}

infiniStatus_t infiniopDestroyGemmDescriptor(Descriptor descriptor) {
  return Destroy<ops::Gemm>(descriptor);
}

infiniStatus_t infiniopCreateAddDescriptor(infiniopHandle_t handle, Descriptor* descriptor,
                                           TensorDescriptor out, TensorDescriptor input,
                                           TensorDescriptor other) {
  return Create<ops::Add>(handle, descriptor, out, {{"input", input}, {"other", other}});
}

infiniStatus_t infiniopGetAddWorkspaceSize(Descriptor descriptor, size_t* size) {
  return GetWorkspaceSize<ops::Add>(descriptor, size);
}

infiniStatus_t infiniopAdd(Descriptor descriptor, void* workspace, size_t workspace_size, void* out,
                           const void* input, const void* other, void* stream) {
  return Run<ops::Add>(descriptor, workspace, workspace_size, stream, out, {input, other});
}

infiniStatus_t infiniopDestroyAddDescriptor(Descriptor descriptor) {
  return Destroy<ops::Add>(descriptor);
}

infiniStatus_t infiniopCreateMulDescriptor(infiniopHandle_t handle, Descriptor* descriptor,
                                           TensorDescriptor out, TensorDescriptor input,
                                           TensorDescriptor other) {
  return Create<ops::Mul>(handle, descriptor, out, {{"input", input}, {"other", other}});
}

infiniStatus_t infiniopGetMulWorkspaceSize(Descriptor descriptor, size_t* size) {
  return GetWorkspaceSize<ops::Mul>(descriptor, size);
}

infiniStatus_t infiniopMul(Descriptor descriptor, void* workspace, size_t workspace_size, void* out,
                           const void* input, const void* other, void* stream) {
  return Run<ops::Mul>(descriptor, workspace, workspace_size, stream, out, {input, other});
}

infiniStatus_t infiniopDestroyMulDescriptor(Descriptor descriptor) {
  return Destroy<ops::Mul>(descriptor);
}

infiniStatus_t infiniopCreateRMSNormDescriptor(infiniopHandle_t handle, Descriptor* descriptor,
                                               TensorDescriptor out, TensorDescriptor input,
                                               TensorDescriptor weight, float eps) {
  return Create<ops::RmsNorm>(handle, descriptor, out, {{"input", input}, {"weight", weight}},
                              {eps});
}

infiniStatus_t infiniopGetRMSNormWorkspaceSize(Descriptor descriptor, size_t* size) {
  return GetWorkspaceSize<ops::RmsNorm>(descriptor, size);
}

infiniStatus_t infiniopRMSNorm(Descriptor descriptor, void* workspace, size_t workspace_size,
                               void* out, const void* input, const void* weight, void* stream) {
  return Run<ops::RmsNorm>(descriptor, workspace, workspace_size, stream, out, {input, weight});
}

infiniStatus_t infiniopDestroyRMSNormDescriptor(Descriptor descriptor) {
  return Destroy<ops::RmsNorm>(descriptor);
}

infiniStatus_t infiniopCreateSwiGLUDescriptor(infiniopHandle_t handle, Descriptor* descriptor,
                                              TensorDescriptor out, TensorDescriptor input,
                                              TensorDescriptor gate) {
  return Create<ops::Swiglu>(handle, descriptor, out, {{"input", input}, {"gate", gate}});
}

infiniStatus_t infiniopGetSwiGLUWorkspaceSize(Descriptor descriptor, size_t* size) {
  return GetWorkspaceSize<ops::Swiglu>(descriptor, size);
}

infiniStatus_t infiniopSwiGLU(Descriptor descriptor, void* workspace, size_t workspace_size,
                              void* out, const void* input, const void* gate, void* stream) {
  return Run<ops::Swiglu>(descriptor, workspace, workspace_size, stream, out, {input, gate});
}

infiniStatus_t infiniopDestroySwiGLUDescriptor(Descriptor descriptor) {
  return Destroy<ops::Swiglu>(descriptor);
}

infiniStatus_t infiniopCreateCausalSoftmaxDescriptor(infiniopHandle_t handle,
                                                     Descriptor* descriptor, TensorDescriptor out,
                                                     TensorDescriptor input) {
  return Create<ops::CausalSoftmax>(handle, descriptor, out, {{"input", input}});
}

infiniStatus_t infiniopGetCausalSoftmaxWorkspaceSize(Descriptor descriptor, size_t* size) {
  return GetWorkspaceSize<ops::CausalSoftmax>(descriptor, size);
}

infiniStatus_t infiniopCausalSoftmax(Descriptor descriptor, void* workspace, size_t workspace_size,
                                     void* out, const void* input, void* stream) {
  return Run<ops::CausalSoftmax>(descriptor, workspace, workspace_size, stream, out, {input});
}

infiniStatus_t infiniopDestroyCausalSoftmaxDescriptor(Descriptor descriptor) {
  return Destroy<ops::CausalSoftmax>(descriptor);
}

infiniStatus_t infiniopCreateRoPEDescriptor(infiniopHandle_t handle, Descriptor* descriptor,
                                            TensorDescriptor out, TensorDescriptor input,
                                            TensorDescriptor positions, TensorDescriptor sin,
                                            TensorDescriptor cos, infiniopRoPEAlgo_t algo) {
  if (algo != INFINIOP_ROPE_ALGO_GPT_J && algo != INFINIOP_ROPE_ALGO_GPT_NEOX) {
    return infini::capi::Refuse(Error::Kind::kArgument, "algo must be GPT_J or GPT_NEOX");
  }
  return Create<ops::Rope>(handle, descriptor, out,
                           {{"input", input}, {"positions", positions}, {"cos", cos}, {"sin", sin}},
                           {algo == INFINIOP_ROPE_ALGO_GPT_J});
}

infiniStatus_t infiniopGetRoPEWorkspaceSize(Descriptor descriptor, size_t* size) {
  return GetWorkspaceSize<ops::Rope>(descriptor, size);
}

infiniStatus_t infiniopRoPE(Descriptor descriptor, void* workspace, size_t workspace_size,
                            void* out, const void* input, const void* positions, const void* sin,
                            const void* cos, void* stream) {
  return Run<ops::Rope>(descriptor, workspace, workspace_size, stream, out,
                        {input, positions, cos, sin});
}

infiniStatus_t infiniopDestroyRoPEDescriptor(Descriptor descriptor) {
  return Destroy<ops::Rope>(descriptor);
}

infiniStatus_t infiniopCreateRearrangeDescriptor(infiniopHandle_t handle, Descriptor* descriptor,
                                                 TensorDescriptor out, TensorDescriptor input) {
  return Create<ops::Copy>(handle, descriptor, out, {{"input", input}});
}

infiniStatus_t infiniopRearrange(Descriptor descriptor, void* out, const void* input,
                                 void* stream) {
  return Guard([&] {
    ops::Handle handle;
    handle.set_stream(stream);
    Checked<ops::Copy>(descriptor)->Run(handle, out, {input});
  });
}

infiniStatus_t infiniopDestroyRearrangeDescriptor(Descriptor descriptor) {
  return Destroy<ops::Copy>(descriptor);
}
