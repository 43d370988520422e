#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <set>
#include <sstream>

#include "base/format.h"
#include "infini/ops/module.h"
#include "ops/builtin.h"

namespace infini::ops {
namespace {

// Those that INFINI_MODULE_PATH lists, then this library's own.
std::vector<std::filesystem::path> ModuleFolders() {
  std::vector<std::filesystem::path> folders;
  const char* variable = std::getenv("INFINI_MODULE_PATH");
  std::istringstream list(variable != nullptr ? variable : "");
  for (std::string folder; std::getline(list, folder, ':');) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  if (Dl_info own; dladdr(reinterpret_cast<void*>(&ModuleFolders), &own) != 0) {
    folders.push_back(std::filesystem::path(own.dli_fname).parent_path());
  }
  return folders;
}

}  // namespace

void LoadModule(const std::string& path) {
  static std::recursive_mutex mutex;
  static auto& loaded = *new std::set<void*>;
  const std::lock_guard lock(mutex);
  // Without a slash, the loader would search its own folders.
  const std::string file = path.find('/') == std::string::npos ? "./" + path : path;
  void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) Fail("cannot load the kernel module: {}", dlerror());
  if (loaded.contains(handle)) return;
  const auto entry = reinterpret_cast<int (*)(int)>(dlsym(handle, "infini_register_kernels"));
  if (entry == nullptr)
    Fail("{} is no kernel module; define its entry with INFINI_KERNEL_MODULE", path);
  const int version = WithContext([&] { return path; }, [&] { return entry(kModuleVersion); });
  if (version != kModuleVersion) {
    Fail("{} is a module of version {}, but {} is needed; build it again", path, version,
         kModuleVersion);
  }
  loaded.insert(handle);
}

void LoadTorchModule() {
  for (const std::filesystem::path& folder : ModuleFolders()) {
    const std::filesystem::path file = folder / "libinfini_torch.so";
    if (std::error_code unreadable; std::filesystem::exists(file, unreadable))
      return LoadModule(file);
  }
  Fail(Error::Kind::kNotSupported,
       "this build has no PyTorch kernels; build it with WITH_TORCH=ON");
}

void LoadModulesFor(Device::Type device) {
  static std::array<std::atomic<bool>, static_cast<size_t>(Device::Type::kCount)> is_loaded;
  const std::string_view name = Device::StringFromType(device);
  if (is_loaded[static_cast<size_t>(device)]) return;
  const std::string prefix = Format("libinfini_{}", name);
  std::set<std::string> seen;  // A file hides those of its name in later folders.
  for (const std::filesystem::path& folder : ModuleFolders()) {
    std::set<std::filesystem::path> files;
    std::error_code unreadable;
    for (const std::filesystem::path& file :
         std::filesystem::directory_iterator(folder, unreadable)) {
      const std::string file_name = file.filename();
      if (file_name.starts_with(prefix) && file.extension() == ".so" &&
          seen.insert(file_name).second)
        files.insert(file);
    }
    // A module may be linked to the vendor's library, which only the driver knows where to find.
    if (!files.empty()) rt::DriverFor(device);
    for (const std::filesystem::path& file : files) {
      LoadModule(file);
    }
  }
  is_loaded[static_cast<size_t>(device)] = true;
}

}  // namespace infini::ops
