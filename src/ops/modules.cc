#include <array>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <set>
#include <sstream>
#include <utility>

#include "base/format.h"
#include "base/os/os.h"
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
  folders.push_back(os::PathOfLibraryWith(reinterpret_cast<void*>(&ModuleFolders)).parent_path());
  return folders;
}

void LoadFilesFor(Device::Type device) {
  const std::string prefix = Format("libinfini_{}", Device::StringFromType(device));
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
}

}  // namespace

void LoadModule(const std::string& path) {
  static std::recursive_mutex mutex;
  static auto& loaded = *new std::set<void*>;
  const std::lock_guard lock(mutex);
  // Without a slash, the loader would search its own folders.
  const std::string file = path.find('/') == std::string::npos ? "./" + path : path;
  void* handle = os::OpenLibrary(file);
  if (handle == nullptr) Fail("cannot load the kernel module: {}", os::LoaderError());
  if (loaded.contains(handle)) return;
  const auto entry =
      reinterpret_cast<int (*)(int)>(os::FindSymbol(handle, "infini_register_kernels"));
  if (entry == nullptr)
    Fail("{} is no kernel module; define its entry with INFINI_KERNEL_MODULE", path);
  // Before the entry runs, since that may lead back here.
  loaded.insert(handle);
  try {
    const int version = WithContext([&] { return path; }, [&] { return entry(kModuleVersion); });
    if (version != kModuleVersion) {
      Fail("{} is a module of version {}, but {} is needed; build it again", path, version,
           kModuleVersion);
    }
  } catch (...) {
    loaded.erase(handle);
    throw;
  }
}

void LoadTorchModule() {
  for (const std::filesystem::path& folder : ModuleFolders()) {
    const std::filesystem::path file = folder / "libinfini_torch.so";
    if (std::error_code unreadable; std::filesystem::exists(file, unreadable))
      return WithKind(Error::Kind::kNotSupported, [&] { LoadModule(file); });
  }
  Fail(Error::Kind::kNotSupported,
       "this build has no PyTorch kernels; build it with WITH_TORCH=ON");
}

void LoadModulesFor(Device::Type device) {
  constexpr auto kCount = static_cast<size_t>(Device::Type::kCount);
  static std::array<std::atomic<bool>, kCount> is_loaded;
  // A module's entry may look for an operator or a kernel, which leads back here.
  thread_local std::array<bool, kCount> is_loading{};
  const auto number = static_cast<size_t>(device);
  if (number >= kCount)
    Fail(Error::Kind::kDeviceNotSupported, "unknown device type number {}", number);
  if (is_loaded[number] || std::exchange(is_loading[number], true)) return;
  try {
    WithKind(Error::Kind::kDeviceFailure, [&] { LoadFilesFor(device); });
  } catch (...) {
    is_loading[number] = false;
    throw;
  }
  is_loaded[number] = true;
}

}  // namespace infini::ops
