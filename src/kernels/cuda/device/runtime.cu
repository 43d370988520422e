#include "kernels/cuda/device/runtime.h"

#include <cuda_runtime.h>
#include <dlfcn.h>

#include <string>

#include "infini/error.h"

namespace infini::cuda {
namespace {

int ExchangeCaptureMode(int mode) {
  auto exchanged = static_cast<cudaStreamCaptureMode>(mode);
  cudaThreadExchangeStreamCaptureMode(&exchanged);
  return exchanged;
}

}  // namespace

void CheckCall(const char* call, int status) {
  if (status == cudaSuccess) return;
  // The runtime keeps a failure until it is fetched, and its next user would take it for theirs.
  cudaGetLastError();
  const auto error = static_cast<cudaError_t>(status);
  throw Error(
      std::string(call) + " failed with CUDA code " + std::to_string(status) + " (" +
          cudaGetErrorString(error) + ")",
      error == cudaErrorMemoryAllocation ? Error::Kind::kOutOfMemory : Error::Kind::kDeviceFailure,
      status);
}

DeviceScope::DeviceScope(int index) : index_(index), previous_(CurrentDeviceIndex()) {
  // Even if it is current: a new thread has no context until then, and cuBLAS needs one.
  CheckCall("cudaSetDevice", cudaSetDevice(index_));
  previous_capture_mode_ = ExchangeCaptureMode(cudaStreamCaptureModeRelaxed);
}

DeviceScope::~DeviceScope() {
  ExchangeCaptureMode(previous_capture_mode_);
  if (previous_ != index_) cudaSetDevice(previous_);
}

int CurrentDeviceIndex() {
  int index = 0;
  CheckCall("cudaGetDevice", cudaGetDevice(&index));
  return index;
}

bool IsCapturing(void* stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  CheckCall("cudaStreamIsCapturing",
            cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &status));
  return status != cudaStreamCaptureStatusNone;
}

int RuntimeMajorVersion() { return CUDART_VERSION / 1000; }

bool UsesRuntime(void* library) {
  return dlsym(library, "cudaGetDevice") == reinterpret_cast<void*>(&cudaGetDevice);
}

}  // namespace infini::cuda
