// What Linux and macOS do alike.
#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <new>
#include <system_error>
#include <thread>

#include "base/os/os.h"

namespace infini::os {
namespace {

[[noreturn]] void ThrowErrno() { throw std::system_error(errno, std::generic_category()); }

int64_t Nanoseconds(const timespec& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

FileStatus FromStat(const struct stat& status) {
#ifdef __APPLE__
  const timespec modified = status.st_mtimespec;
  const timespec changed = status.st_ctimespec;
#else
  const timespec modified = status.st_mtim;
  const timespec changed = status.st_ctim;
#endif
  return {.is_folder = S_ISDIR(status.st_mode),
          .is_regular = S_ISREG(status.st_mode),
          .size = static_cast<uint64_t>(status.st_size),
          .inode = status.st_ino,
          .links = status.st_nlink,
          .modified_ns = Nanoseconds(modified),
          .changed_ns = Nanoseconds(changed)};
}

}  // namespace

void* OpenLibrary(const std::string& name) { return dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL); }

void* FindLoadedLibrary(const std::string& name) {
  return dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD);
}

std::string LoaderError() {
  const char* text = dlerror();
  return text != nullptr ? text : "";
}

void* FindSymbol(void* library, const char* name) { return dlsym(library, name); }

std::filesystem::path PathOfLibraryWith(const void* code) {
  Dl_info found{};
  return dladdr(code, &found) != 0 ? found.dli_fname : "";
}

void* AllocateAligned(size_t bytes, size_t alignment) {
  void* memory = nullptr;
  return posix_memalign(&memory, alignment, std::max<size_t>(bytes, 1)) == 0 ? memory : nullptr;
}

void* ReserveZeros(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_NOHUGEPAGE
  madvise(memory, bytes, MADV_NOHUGEPAGE);
#endif
  return memory;
}

void ReleaseZeros(void* memory, size_t bytes) { munmap(memory, bytes); }

size_t TotalMemoryBytes() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

void OnFork(void (*before)(), void (*in_parent)(), void (*in_child)()) noexcept {
  pthread_atfork(before, in_parent, in_child);
}

void BlockSignalsInThisThread() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGALRM, SIGCHLD, SIGUSR1, SIGUSR2}) {
    sigaddset(&signals, signal);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

ThreadExitHook::ThreadExitHook(void (*function)(void*)) {
  pthread_key_t key{};
  if (pthread_key_create(&key, function) != 0) throw std::bad_alloc();
  key_ = key;
}

void ThreadExitHook::Arm() const { pthread_setspecific(static_cast<pthread_key_t>(key_), this); }

std::optional<FileStatus> StatusOf(const std::filesystem::path& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? std::optional(FromStat(status)) : std::nullopt;
}

std::string FirstMatch(const std::string& pattern) {
  glob_t matches{};
  std::string path = glob(pattern.c_str(), 0, nullptr, &matches) == 0 ? matches.gl_pathv[0] : "";
  globfree(&matches);
  return path;
}

File::File(const std::filesystem::path& path)
    : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) ThrowErrno();
}

File::~File() { close(descriptor_); }

FileStatus File::Status() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) ThrowErrno();
  return FromStat(status);
}

size_t File::ReadSome(size_t offset, std::span<char> target) const {
  while (true) {
    const ssize_t count =
        pread(descriptor_, target.data(), target.size(), static_cast<off_t>(offset));
    if (count >= 0) return count;
    if (errno != EINTR) ThrowErrno();
  }
}

void File::WaitForUnstampedWrites([[maybe_unused]] const FileStatus& status) const {
#ifdef CLOCK_REALTIME_COARSE
  // The times come from a clock that ticks every few milliseconds, so a write within the tick of
  // the last one may leave them as they are.
  constexpr int kLongestTickInMilliseconds = 10;
  for (int waited = 0; waited < kLongestTickInMilliseconds; ++waited) {
    timespec now{};
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    if (Nanoseconds(now) != status.changed_ns) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
#endif
  // A long write sets them as it starts. Unlike a read, this waits for the lock that it holds.
  lseek(descriptor_, 0, SEEK_DATA);
}

}  // namespace infini::os
