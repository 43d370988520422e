// One of NVIDIA's libraries, which is opened when a kernel first needs it.
#pragma once

#include <dlfcn.h>

#include <memory>
#include <string>

#include "infini/error.h"
#include "infini/rt/driver.h"
#include "infini/str_cat.h"

namespace infini::cuda {

template <typename Type>
struct SdkFunction {
  const char* name;
  Type* call;
};

class SdkLibrary {
 public:
  explicit SdkLibrary(const std::string& file)
      : file_(file), handle_(rt::OpenSdkLibrary(rt::Device::Type::kNvidia, file)) {}

  const std::string& file() const { return file_; }

  template <typename Type>
  SdkFunction<Type> Find(const char* name) const {
    void* address = dlsym(handle_, name);
    if (address == nullptr) {
      throw Error(StrCat(file_, " lacks the function ", name), Error::Kind::kDeviceNotFound);
    }
    return {name, reinterpret_cast<Type*>(address)};
  }

 private:
  std::string file_;
  void* handle_;
};

// For a struct that has an SdkLibrary named `library`.
#define INFINI_SDK_FUNCTION(name, type) SdkFunction<type> name = library.Find<type>(#name);

// A library's object, such as a descriptor.
using SdkObject = std::unique_ptr<void, int (*)(void*)>;

// Opens cuBLASLt, unless that is done.
void LoadCublasLt();

}  // namespace infini::cuda
