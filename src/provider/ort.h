// ONNX Runtime's API. The library is not linked: it hands its functions to the provider.
#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <exception>

#include "infini/error.h"

namespace infini::provider {

inline constexpr const char* kName = "InfiniExecutionProvider";
// The first release with the plugin interface. The structs that we fill in are as of then.
inline constexpr uint32_t kOldestApi = 23;

// The newest API that both the headers and the running library have.
inline uint32_t api_version = 0;

// No exception gets past this. Null is success.
template <typename Work>
OrtStatus* StatusOf(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const Error& error) {
    const bool is_input = error.category() == Error::Category::kInput;
    return Ort::GetApi().CreateStatus(is_input ? ORT_INVALID_ARGUMENT : ORT_EP_FAIL, error.what());
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_EP_FAIL, error.what());
  }
}

}  // namespace infini::provider
