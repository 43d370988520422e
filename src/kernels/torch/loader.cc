// The entry of libinfini_torch.so, which links no PyTorch. The kernels' own library would crash
// with a release other than its own, so this opens that only once it has seen the right one.
#include <dlfcn.h>

#include <cstdint>
#include <filesystem>

#include "infini/error.h"
#include "infini/ops/module.h"
#include "infini/str_cat.h"

namespace infini::aten {
namespace {

void* OpenTorch() {
  if (void* loaded = dlopen("libtorch_cpu.so", RTLD_NOW | RTLD_NOLOAD)) return loaded;
  for (const char* file : {INFINI_TORCH_LIBRARIES "/libtorch_cpu.so", "libtorch_cpu.so"}) {
    if (!std::filesystem::exists(file) && file[0] == '/') continue;
    if (void* opened = dlopen(file, RTLD_NOW)) return opened;
    break;
  }
  throw Error(
      StrCat("PyTorch ", INFINI_TORCH_VERSION, " is not loaded, and cannot be: ", dlerror()));
}

std::string VersionOf(void* torch) {
  const auto query = reinterpret_cast<uint64_t (*)()>(dlsym(torch, "aoti_torch_abi_version"));
  const uint64_t bytes = query != nullptr ? query() : 0;
  if (bytes == 0) return "one that is too old to tell its version";
  return StrCat(bytes >> 56, ".", bytes >> 48 & 0xff, ".", bytes >> 40 & 0xff);
}

void LoadKernels() {
  if (const std::string version = VersionOf(OpenTorch()); version != INFINI_TORCH_VERSION) {
    throw Error(StrCat("it was built for PyTorch ", INFINI_TORCH_VERSION, ", but this process has ",
                       version, "; install that release, or build again"));
  }
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&LoadKernels), &own);
  ops::LoadModule(std::filesystem::path(own.dli_fname).replace_filename("libinfini_aten.so"));
}

}  // namespace
}  // namespace infini::aten

INFINI_KERNEL_MODULE(infini::aten::LoadKernels)
