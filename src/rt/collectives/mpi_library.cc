#include "rt/collectives/mpi_library.h"

#include <array>

#include "base/format.h"

namespace infini::rt::mpi {
namespace {

std::string FindMpi(const std::vector<std::string>& roots) {
  const LibrarySearch search{.root_variables = {"INFINI_MPI_ROOT"},
                             .default_roots = {},
                             .folders = {"lib", "lib64"},
                             .files = {"libmpi_abi.so.1", "libmpi_abi.1.dylib"},
                             .plain_names = {"libmpi_abi.so.1"}};
  const SearchResult found = FindLibrary(search, roots);
  if (!found.path.empty()) return found.path;
  Fail(Error::Kind::kDeviceNotFound,
       "there is no MPI with the standard ABI; install it with: pip install \"mpich>=5\", or set "
       "INFINI_MPI_ROOT. It was looked for as {}",
       Join(found.tried, std::identity{}));
}

}  // namespace

const Api& Api::Get(const std::vector<std::string>& roots) {
  static const Api& api = *new Api(FindMpi(roots));
  return api;
}

Api::Api(const std::string& path) : library_(path) {
  int is_initialized = 0;
  Initialized(&is_initialized);
  is_ours = is_initialized == 0;
  int level = 0;
  if (is_ours) Init_thread(nullptr, nullptr, kThreadsTakeTurns, &level);
}

void* Api::Require(const char* name) const {
  void* function = library_.Find(name);
  if (function == nullptr) Fail(Error::Kind::kDeviceNotFound, "{} lacks {}", library_.path(), name);
  return function;
}

void Api::Refuse(const char* name, int status) const {
  std::array<char, 513> text{};
  int length = 0;
  reinterpret_cast<int (*)(int, char*, int*)>(Require("MPI_Error_string"))(status, text.data(),
                                                                           &length);
  throw Error(Format("{} failed: {}", name, text.data()), Error::Kind::kDeviceFailure, status);
}

}  // namespace infini::rt::mpi
