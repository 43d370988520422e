#include "rt/library.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/format.h"

namespace infini::rt {
namespace {

std::string WithoutWildcards(const std::string& path) {
  std::string escaped;
  for (const char character : path) {
    if (std::string_view("*?[\\").find(character) != std::string_view::npos) escaped += '\\';
    escaped += character;
  }
  return escaped;
}

// The first in alphabetical order, which is the name without a version if there is one.
std::string FirstMatch(const std::string& pattern) {
  glob_t matches{};
  std::string path = glob(pattern.c_str(), 0, nullptr, &matches) == 0 ? matches.gl_pathv[0] : "";
  globfree(&matches);
  return path;
}

std::vector<std::string> RootsOf(const LibrarySearch& search,
                                 const std::vector<std::string>& extra_roots) {
  std::vector<std::string> roots;
  const auto add = [&](const std::string& root) {
    if (!root.empty() && std::ranges::count(roots, root) == 0) roots.push_back(root);
  };
  const auto add_value_of = [&](const std::string& variable) {
    if (const char* value = std::getenv(variable.c_str())) add(value);
  };
  std::ranges::for_each(search.root_variables, add_value_of);
  std::ranges::for_each(extra_roots, add);
  std::ranges::for_each(search.later_variables, add_value_of);
  std::ranges::for_each(search.default_roots, add);
  return roots;
}

// Empty if the loader gives no library of that name.
std::string PathFromLoader(const std::string& name, int flags) {
  void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | flags);
  if (handle == nullptr) return "";
  const link_map* entry = nullptr;
  return dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&entry)) == 0 ? entry->l_name : name;
}

}  // namespace

SearchResult FindLibrary(const LibrarySearch& search, const std::vector<std::string>& extra_roots,
                         const std::string& first_folder) {
  for (const std::string& name : search.plain_names) {
    if (std::string path = PathFromLoader(name, RTLD_NOLOAD); !path.empty()) return {path, {}};
  }
  std::vector<std::pair<std::string, std::string>> places;  // A root, and a pattern below it.
  if (!first_folder.empty()) places.emplace_back(first_folder, "/");
  for (const std::string& root : RootsOf(search, extra_roots)) {
    for (const std::string& folder : search.folders) {
      places.emplace_back(root, Format("/{}/", folder));
    }
  }
  std::vector<std::string> tried;
  for (const auto& [root, folder] : places) {
    for (const std::string& file : search.files) {
      const std::string below = folder + file;
      std::string path = FirstMatch(WithoutWildcards(root) + below);
      if (!path.empty()) return {std::move(path), {}};
      if (std::ranges::count(tried, root + below) == 0) tried.push_back(root + below);
    }
  }
  for (const std::string& name : search.plain_names) {
    if (std::string path = PathFromLoader(name, 0); !path.empty()) return {path, {}};
    tried.push_back(name + " on the loader's path");
  }
  return {"", std::move(tried)};
}

Library::Library(std::string path)
    : path_(std::move(path)), handle_(dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) Fail("its library cannot be loaded: {}", dlerror());
}

void* Library::Find(const std::string& symbol) const { return dlsym(handle_, symbol.c_str()); }

}  // namespace infini::rt
