#include "rt/library.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/format.h"
#include "base/os/os.h"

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

// Empty for a null library.
std::string PathOf(void* library, const std::string& name) {
  if (library == nullptr) return "";
  const std::string path = os::PathOfLibrary(library);
  return path.empty() ? name : path;
}

}  // namespace

SearchResult FindLibrary(const LibrarySearch& search, const std::vector<std::string>& extra_roots,
                         const std::string& first_folder) {
  for (const std::string& name : search.plain_names) {
    if (std::string path = PathOf(os::FindLoadedLibrary(name), name); !path.empty())
      return {path, {}};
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
      // The first match is the name without a version, if there is one.
      std::string path = os::FirstMatch(WithoutWildcards(root) + below);
      if (!path.empty()) return {std::move(path), {}};
      if (std::ranges::count(tried, root + below) == 0) tried.push_back(root + below);
    }
  }
  for (const std::string& name : search.plain_names) {
    if (std::string path = PathOf(os::OpenLibrary(name), name); !path.empty()) return {path, {}};
    tried.push_back(name + " on the loader's path");
  }
  return {"", std::move(tried)};
}

Library::Library(std::string path) : path_(std::move(path)), handle_(os::OpenLibrary(path_)) {
  if (handle_ == nullptr) Fail("its library cannot be loaded: {}", os::LoaderError());
}

void* Library::Find(const std::string& symbol) const {
  return os::FindSymbol(handle_, symbol.c_str());
}

}  // namespace infini::rt
