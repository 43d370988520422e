#include "rt/collectives/nccl.h"

#include <bit>
#include <utility>

#include "base/format.h"
#include "base/os/os.h"
#include "infini/rt/driver.h"
#include "rt/collectives/nccl_api.h"

namespace infini::rt {
namespace nccl {
namespace {

struct Api {
  template <typename Function>
  Function* Find(const char* name) const {
    void* function = os::FindSymbol(library, name);
    if (function == nullptr) Fail(Error::Kind::kDeviceNotFound, "NCCL lacks {}", name);
    return reinterpret_cast<Function*>(function);
  }

  void* library = OpenSdkLibrary(Device::Type::kNvidia, "libnccl.so.2");
  const char* (*GetErrorString)(int) = Find<const char*(int)>("ncclGetErrorString");
#define INFINI_DECLARE(name, ...) int (*name)(__VA_ARGS__) = Find<int(__VA_ARGS__)>("nccl" #name);
  INFINI_NCCL_FUNCTIONS(INFINI_DECLARE)
#undef INFINI_DECLARE
};

const Api& Nccl() {
  static const Api api;
  return api;
}

void Check(int status) {
  if (status == 0) return;
  throw Error(Format("NCCL failed: {}; NCCL_DEBUG=WARN tells more", Nccl().GetErrorString(status)),
              Error::Kind::kDeviceFailure, status);
}

Type TypeOf(DataType dtype) {
  switch (dtype) {
    case DataType::kInt8: return kInt8;
    case DataType::kUInt8: return kUInt8;
    case DataType::kInt32: return kInt32;
    case DataType::kUInt32: return kUInt32;
    case DataType::kInt64: return kInt64;
    case DataType::kUInt64: return kUInt64;
    case DataType::kFloat16: return kFloat16;
    case DataType::kFloat32: return kFloat32;
    case DataType::kFloat64: return kFloat64;
    case DataType::kBFloat16: return kBFloat16;
    default: Fail(Error::Kind::kType, "NCCL cannot reduce {}", NameOf(dtype));
  }
}

}  // namespace

bool IsPresent() {
  try {
    Nccl();
    return true;
  } catch (const Error&) {
    return false;
  }
}

NcclCommunicator::~NcclCommunicator() {
  if (handle_ != nullptr) IgnoringErrors([&] { Nccl().CommDestroy(handle_); });
}

void NcclCommunicator::Run(const std::vector<Collective>& together) {
  for (const Collective& collective : together) {
    if (collective.reduces()) TypeOf(collective.dtype);
  }
  DriverFor(device_)->Select(device_.index());
  Check(Nccl().GroupStart());
  int status = 0;
  for (const Collective& collective : together) {
    if (status == 0) status = Queue(collective);
  }
  const int last_status = Nccl().GroupEnd();
  Check(status != 0 ? status : last_status);
}

int NcclCommunicator::Queue(const Collective& collective) const {
  const Api& api = Nccl();
  const void* input = collective.input;
  void* output = collective.output;
  // What is only moved goes as bytes, whatever its type.
  const Type type = collective.reduces() ? TypeOf(collective.dtype) : kUInt8;
  const size_t count = collective.count * (collective.reduces() ? 1 : SizeOf(collective.dtype));
  const auto operation = static_cast<Operation>(collective.reduction);
  const int peer = collective.peer;
  void* stream = collective.stream;
  switch (collective.kind) {
    using enum Collective::Kind;
    case kAllReduce: return api.AllReduce(input, output, count, type, operation, handle_, stream);
    case kReduce: return api.Reduce(input, output, count, type, operation, peer, handle_, stream);
    case kReduceScatter:
      return api.ReduceScatter(input, output, count, type, operation, handle_, stream);
    case kAllGather: return api.AllGather(input, output, count, type, handle_, stream);
    case kBroadcast: return api.Broadcast(input, output, count, type, peer, handle_, stream);
    case kSend: return api.Send(input, count, type, peer, handle_, stream);
    case kReceive: break;
  }
  return api.Recv(output, count, type, peer, handle_, stream);
}

void NcclCommunicator::CheckQueuedWork() const {
  int status = 0;
  Check(Nccl().CommGetAsyncError(handle_, &status));
  Check(status);
}

void NcclCommunicator::Abort() {
  if (handle_ != nullptr) Nccl().CommAbort(std::exchange(handle_, nullptr));
}

}  // namespace nccl

NcclId NewNcclId() {
  nccl::Id id{};
  nccl::Check(nccl::Nccl().GetUniqueId(&id));
  return std::bit_cast<NcclId>(id);
}

std::shared_ptr<Communicator> JoinNccl(Device device, const NcclId& id, int size, int rank) {
  DriverFor(device)->Select(device.index());
  void* handle = nullptr;
  nccl::Check(nccl::Nccl().CommInitRank(&handle, size, std::bit_cast<nccl::Id>(id), rank));
  return std::make_shared<nccl::NcclCommunicator>(handle, device, rank, size);
}

std::vector<std::shared_ptr<Communicator>> JoinNccl(const std::vector<int>& gpus) {
  const auto size = static_cast<int>(gpus.size());
  for (const int gpu : gpus) {
    DriverFor({Device::Type::kNvidia, gpu});
  }
  std::vector<void*> handles(size);
  nccl::Check(nccl::Nccl().CommInitAll(handles.data(), size, gpus.data()));
  std::vector<std::shared_ptr<Communicator>> all(size);
  for (int rank = 0; rank < size; ++rank) {
    all[rank] = std::make_shared<nccl::NcclCommunicator>(
        handles[rank], Device(Device::Type::kNvidia, gpus[rank]), rank, size);
  }
  return all;
}

}  // namespace infini::rt
