// Finding and opening a vendor's shared library.
#pragma once

#include <string>
#include <vector>

namespace infini::rt {

// Folders and files may hold wildcards.
struct LibrarySearch {
  std::vector<std::string> root_variables;
  std::vector<std::string> default_roots;
  std::vector<std::string> folders;  // Under a root.
  std::vector<std::string> files;
  // Only names that tell the vendor. One that the process has loaded comes first, since that is
  // what other libraries are then linked to. The system's loader looks for them last of all.
  std::vector<std::string> plain_names = {};
  // These name roots that come after the added ones.
  std::vector<std::string> later_variables = {};
};

struct SearchResult {
  std::string path;  // Empty if there is none.
  std::vector<std::string> tried;
};

// `extra_roots` come between the variables' and the default ones, and `first_folder` before all.
SearchResult FindLibrary(const LibrarySearch& search, const std::vector<std::string>& extra_roots,
                         const std::string& first_folder = "");

// It is never closed, since a vendor's threads may outlive us. Its symbols are private to it, since
// several vendors use the same names.
class Library {
 public:
  // Throws Error with the loader's reason.
  explicit Library(std::string path);

  const std::string& path() const { return path_; }
  void* handle() const { return handle_; }
  // Null if it is absent.
  void* Find(const std::string& symbol) const;

 private:
  std::string path_;
  void* handle_;
};

}  // namespace infini::rt
