// Every call into the operating system, for Linux and macOS. Only the modules for CUDA and PyTorch,
// which are built like outside ports, make their own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

namespace infini::os {

// Shared libraries. They keep their symbols to themselves, and are never closed.

// Both give null for a failure, which LoaderError then describes.
void* OpenLibrary(const std::string& name);
void* FindLoadedLibrary(const std::string& name);
std::string LoaderError();
// Null if it is absent.
void* FindSymbol(void* library, const char* name);
// Empty where the system does not tell.
std::string PathOfLibrary(void* library);
std::filesystem::path PathOfLibraryWith(const void* code);

// Memory.

// Null for a failure. std::free releases it.
void* AllocateAligned(size_t bytes, size_t alignment);
void PreferHugePages(void* memory, size_t bytes);
// Zeros that take memory only where they are written. Throws std::bad_alloc.
void* ReserveZeros(size_t bytes);
void ReleaseZeros(void* memory, size_t bytes);
// Hands the heap's free memory back, where it would keep that.
void TrimHeap();
size_t FreeMemoryBytes();
size_t TotalMemoryBytes();

// The processor.

// Those that the process may run on.
int64_t CoreCount();
// 0 if it is not known.
int64_t Level2CacheBytes();
enum class ArmFeature { kDotProduct, kInt8MatMul, kBFloat16 };
bool Has(ArmFeature feature);
// Asks to use the registers of AMX.
bool RequestTileRegisters();

// Threads.

// Any of the three may be null.
void OnFork(void (*before)(), void (*in_parent)(), void (*in_child)()) noexcept;
// For one function, which gets the process's exit status, or 0 where the system does not tell.
void OnExit(void (*function)(int status));
// Leaves them to the application's threads.
void BlockSignalsInThisThread();
// Each thread that has called Arm() calls the function as it ends, after the destructors of its
// thread_local objects.
class ThreadExitHook {
 public:
  explicit ThreadExitHook(void (*function)(void*));
  void Arm() const;

 private:
  uintptr_t key_;
};

// Files. A failure is a std::system_error.

struct FileStatus {
  bool is_folder;
  bool is_regular;
  uint64_t size;
  uint64_t inode;
  uint64_t links;
  // They wrap beyond the year 2262, which does a comparison no harm.
  int64_t modified_ns;
  int64_t changed_ns;
};

std::optional<FileStatus> StatusOf(const std::filesystem::path& path);
// The first path in alphabetical order that matches a shell's pattern. Empty if none does.
std::string FirstMatch(const std::string& pattern);

// Open for reading. Opening a pipe does not wait for a writer.
class File {
 public:
  explicit File(const std::filesystem::path& path);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  FileStatus Status() const;
  // Gives the number of bytes, which is 0 only at the end.
  size_t ReadSome(size_t offset, std::span<char> target) const;
  // After this, any write that a read could meet also changes the file's times from those of
  // `status`.
  void WaitForUnstampedWrites(const FileStatus& status) const;

 private:
  int descriptor_;
};

}  // namespace infini::os
