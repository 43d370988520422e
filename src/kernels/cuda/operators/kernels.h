// The operators' kernels, by family. This folder is the host's side: it fills in the calls that
// ../device declares, and includes no vendor's header.
#pragma once

#include <string>
#include <string_view>

#include "infini/arithmetic.h"
#include "infini/error.h"
#include "infini/ops/kernel.h"
#include "infini/ops/scratch.h"
#include "infini/str_cat.h"
#include "kernels/cuda/device/walk.h"

namespace infini::cuda {

using ops::Access;
using ops::Arguments;
using ops::Layout;
using ops::Operand;
using ops::PreparedKernel;
using ops::Problem;
using ops::Scratch;
using ops::Signature;
using ops::Sizes;
using ops::Support;

// For a module's entry.
void RegisterKernels(rt::Device::Type device);

// The types of element that a kernel takes.
enum class Types {
  kTuned,     // The result has one of these, and so has every other float.
  kComputed,  // All but the storage types.
  kAll,
};

class KernelList {
 public:
  using Supports = std::function<Support(const Signature&)>;

  explicit KernelList(rt::Device::Type device) : device_(device) {}

  // The kernel is named "family.cuda". Other types, unknown activations and ranks above kMaxAxes
  // are declined before `supports` is asked. Both `prepare` and its result run with the problem's
  // device current, and a kernel that has `report` gets a Finding, unless its stream is being
  // captured.
  void Add(std::string op, std::string_view family, Types types, ops::PrepareFunction prepare,
           Supports supports = nullptr, std::vector<std::string> encodings = {}) const;

 private:
  rt::Device::Type device_;
};

void AddAttention(const KernelList& list);
void AddConv(const KernelList& list);
void AddElementwise(const KernelList& list);
void AddImages(const KernelList& list);
void AddIndexing(const KernelList& list);
void AddMatMul(const KernelList& list);
void AddMovement(const KernelList& list);
void AddEncodedWeights(const KernelList& list);
void AddPools(const KernelList& list);
void AddPrograms(const KernelList& list);
void AddRecurrent(const KernelList& list);
void AddReductions(const KernelList& list);
void AddRows(const KernelList& list);
void AddExperts(const KernelList& list);
void AddServing(const KernelList& list);

inline void* At(void* workspace, size_t offset) {
  return static_cast<std::byte*>(workspace) + offset;
}

}  // namespace infini::cuda
