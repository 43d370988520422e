// MPI through its standard ABI, in which every implementation has the same handles and constants.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "rt/library.h"

namespace infini::rt::mpi {

// The ABI's handles are pointers, and the predefined ones are small numbers.
using Handle = intptr_t;
using Count = int64_t;

inline constexpr Handle kSum = 0x21, kMin = 0x22, kMax = 0x23, kProduct = 0x24;
inline constexpr Handle kWorld = 0x101, kNoInfo = 0x130, kErrorsReturn = 0x143;
inline constexpr Handle kFloat = 0x210, kDouble = 0x214, kByte = 0x247;
// The types of 16, 32 and 64 bits follow in steps of 8, and each unsigned one after its signed one.
inline constexpr Handle kInt8 = 0x240;
inline constexpr int kThreadsTakeTurns = 2048, kSharesMemory = 221;

// Each throws Error for a failure.
#define INFINI_MPI_FUNCTIONS(X)                                                          \
  X(Initialized, int*)                                                                   \
  X(Finalized, int*)                                                                     \
  X(Init_thread, int*, char***, int, int*)                                               \
  X(Abort, Handle, int)                                                                  \
  X(Comm_rank, Handle, int*)                                                             \
  X(Comm_size, Handle, int*)                                                             \
  X(Comm_dup, Handle, Handle*)                                                           \
  X(Comm_split_type, Handle, int, int, Handle, Handle*)                                  \
  X(Comm_set_errhandler, Handle, Handle)                                                 \
  X(Iallreduce_c, const void*, void*, Count, Handle, Handle, Handle, Handle*)            \
  X(Ireduce_c, const void*, void*, Count, Handle, Handle, int, Handle, Handle*)          \
  X(Ireduce_scatter_block_c, const void*, void*, Count, Handle, Handle, Handle, Handle*) \
  X(Iallgather_c, const void*, Count, Handle, void*, Count, Handle, Handle, Handle*)     \
  X(Ibcast_c, void*, Count, Handle, int, Handle, Handle*)                                \
  X(Isend_c, const void*, Count, Handle, int, int, Handle, Handle*)                      \
  X(Irecv_c, void*, Count, Handle, int, int, Handle, Handle*)                            \
  X(Test, Handle*, int*, void*)

class Api {
 public:
  // Opens and initialises it once. Throws Error, with the remedy, if there is none.
  static const Api& Get(const std::vector<std::string>& roots);

  template <typename... Parameters>
  struct Function {
    Function(const Api& api, const char* name)
        : api(api), name(name), call(reinterpret_cast<int (*)(Parameters...)>(api.Require(name))) {}

    void operator()(Parameters... arguments) const {
      if (const int status = call(arguments...); status != 0) api.Refuse(name, status);
    }

    const Api& api;
    const char* name;
    int (*call)(Parameters...);
  };

 private:
  explicit Api(const std::string& path);

  void* Require(const char* name) const;
  [[noreturn]] void Refuse(const char* name, int status) const;

  Library library_;

 public:
#define INFINI_DECLARE(name, ...) const Function<__VA_ARGS__> name{*this, "MPI_" #name};
  INFINI_MPI_FUNCTIONS(INFINI_DECLARE)
#undef INFINI_DECLARE
  const Function<> Finalize{*this, "MPI_Finalize"};
  // False if the program has initialised MPI itself, and so will finalise it.
  bool is_ours = false;
};

}  // namespace infini::rt::mpi
