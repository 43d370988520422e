// A strict NCCL for the simulated GPUs. It is compiled against NCCL's own header, so its functions
// have the real signatures, and it checks the runtime's declarations against those.
//
// Ranks are threads or processes that pass files through a folder, which the unique id names. Work
// is done at the end of its group, after the stream's earlier work. It refuses host pointers,
// another current device, and ranks whose calls differ. It reduces only 32- and 64-bit types.
#include <nccl.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <sstream>
#include <string>
#include <thread>
#include <type_traits>
#include <utility>
#include <vector>

#include "rt/collectives/nccl_api.h"

namespace ours = infini::rt::nccl;
using ours::Id;
using ours::Operation;
using ours::Type;

// Both are passed alike, and a function's parameters are as many.
template <typename A, typename B>
constexpr bool kAlike =
    sizeof(A) == sizeof(B) && std::is_pointer_v<A> == std::is_pointer_v<B> &&
    std::is_class_v<A> == std::is_class_v<B> && std::is_enum_v<A> == std::is_enum_v<B>;
template <typename... Real, typename... Ours>
constexpr bool HasParameters(ncclResult_t (* /*real*/)(Real...), int (* /*ours*/)(Ours...)) {
  return (kAlike<Real, Ours> && ...);
}
#define CHECK_SIGNATURE(name, ...) \
  static_assert(HasParameters(nccl##name, static_cast<int (*)(__VA_ARGS__)>(nullptr)));
INFINI_NCCL_FUNCTIONS(CHECK_SIGNATURE)
#define CHECK_VALUE(own, real) static_assert(int{ours::own} == int{real})
CHECK_VALUE(kInt8, ncclInt8);
CHECK_VALUE(kUInt8, ncclUint8);
CHECK_VALUE(kInt32, ncclInt32);
CHECK_VALUE(kUInt32, ncclUint32);
CHECK_VALUE(kInt64, ncclInt64);
CHECK_VALUE(kUInt64, ncclUint64);
CHECK_VALUE(kFloat16, ncclFloat16);
CHECK_VALUE(kFloat32, ncclFloat32);
CHECK_VALUE(kFloat64, ncclFloat64);
CHECK_VALUE(kBFloat16, ncclBfloat16);
CHECK_VALUE(kSum, ncclSum);
CHECK_VALUE(kProduct, ncclProd);
CHECK_VALUE(kMax, ncclMax);
CHECK_VALUE(kMin, ncclMin);
CHECK_VALUE(kMean, ncclAvg);

struct ncclComm {
  std::filesystem::path folder;
  int rank;
  int size;
  int device;
  std::map<std::string, int> counts = {};  // Of the messages on each route.
};

namespace {

struct Call {
  ncclComm* comm;
  std::string kind;  // With all that the ranks must have alike.
  cudaStream_t stream;
  const void* input;
  size_t input_bytes;
  std::vector<int> targets;
  std::vector<int> sources;
  void* output;
  // From the sources' bytes to the output's.
  std::function<std::string(const std::vector<std::string>&)> combine;
};

thread_local int open_groups = 0;
thread_local std::vector<Call> pending;

std::filesystem::path NextMessage(ncclComm& comm, const char* side, int source, int target) {
  const std::string route = std::to_string(source) + "-" + std::to_string(target);
  return comm.folder / (route + "." + std::to_string(comm.counts[side + route]++));
}

bool Post(const Call& call) {
  int device = -1;
  cudaGetDevice(&device);
  std::string bytes(call.input_bytes, '\0');
  if (device != call.comm->device || cudaStreamSynchronize(call.stream) != cudaSuccess ||
      (!bytes.empty() &&
       cudaMemcpy(bytes.data(), call.input, bytes.size(), cudaMemcpyDeviceToHost) != cudaSuccess)) {
    return false;
  }
  for (const int target : call.targets) {
    const std::filesystem::path path = NextMessage(*call.comm, "sent", call.comm->rank, target);
    std::ofstream(path.string() + ".partial") << call.kind << '\n' << bytes;
    std::filesystem::rename(path.string() + ".partial", path);
  }
  return true;
}

bool Collect(const Call& call) {
  std::vector<std::string> pieces;
  for (const int source : call.sources) {
    const std::filesystem::path path = NextMessage(*call.comm, "taken", source, call.comm->rank);
    for (int turn = 0; !std::filesystem::exists(path) && turn < 60'000; ++turn) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    std::ifstream file(path);
    std::string kind;
    if (!std::getline(file, kind) || kind != call.kind) return false;
    pieces.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
    std::filesystem::remove(path);
  }
  if (pieces.empty()) return true;
  const std::string bytes = call.combine(pieces);
  return cudaMemcpy(call.output, bytes.data(), bytes.size(), cudaMemcpyHostToDevice) == cudaSuccess;
}

size_t BytesOf(size_t count, ncclDataType_t type) {
  constexpr size_t kSizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
  return count * kSizes[type];
}

std::vector<int> Everyone(const ncclComm* comm) {
  std::vector<int> ranks;
  while (std::ssize(ranks) < comm->size)
    ranks.push_back(static_cast<int>(ranks.size()));
  return ranks;
}

std::string Joined(const std::vector<std::string>& pieces) {
  std::string all;
  for (const std::string& piece : pieces)
    all += piece;
  return all;
}

template <typename T>
std::string Reduced(const std::vector<std::string>& pieces, ncclRedOp_t op, size_t first,
                    size_t count) {
  std::string result(count * sizeof(T), '\0');
  for (size_t index = 0; index < count; ++index) {
    T total{};
    for (const std::string& piece : pieces) {
      T value{};
      std::memcpy(&value, &piece.at((first + index) * sizeof(T)), sizeof(T));
      const T choices[] = {total + value, total * value, std::max(total, value),
                           std::min(total, value), total + value};
      total = &piece == pieces.data() ? value : choices[op];
    }
    if (op == ncclAvg) total /= static_cast<T>(pieces.size());
    std::memcpy(&result[index * sizeof(T)], &total, sizeof(T));
  }
  return result;
}

ncclResult_t Add(Call call) {
  ncclGroupStart();
  pending.push_back(std::move(call));
  return ncclGroupEnd();
}

// Without a root, all ranks get a result. `pieces` of `count` go in.
ncclResult_t AddReduction(const void* input, void* output, size_t count, ncclDataType_t type,
                          ncclRedOp_t op, int root, int pieces, ncclComm* comm,
                          cudaStream_t stream) {
  const std::map<ncclDataType_t, decltype(&Reduced<float>)> reducers = {
      {ncclInt32, Reduced<int32_t>},
      {ncclInt64, Reduced<int64_t>},
      {ncclFloat32, Reduced<float>},
      {ncclFloat64, Reduced<double>}};
  if (!reducers.contains(type) || op > ncclAvg) return ncclInvalidArgument;
  std::ostringstream kind;
  kind << "reduce " << count << ' ' << type << ' ' << op << ' ' << root << ' ' << pieces;
  const size_t first = pieces > 1 ? comm->rank * count : 0;
  const auto combine = [=, reduce = reducers.at(type)](const auto& all) {
    return reduce(all, op, first, count);
  };
  return Add({comm, kind.str(), stream, input, BytesOf(count * pieces, type),
              root < 0 ? Everyone(comm) : std::vector{root},
              root < 0 || root == comm->rank ? Everyone(comm) : std::vector<int>(), output,
              combine});
}

std::string KindOfMove(const char* name, size_t count, ncclDataType_t type) {
  return name + std::to_string(BytesOf(count, type));
}

}  // namespace

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclInvalidUsage ? "invalid usage" : "invalid argument";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  (std::filesystem::temp_directory_path() / "nccl-XXXXXX")
      .string()
      .copy(id->internal, sizeof(*id) - 1);
  return mkdtemp(id->internal) != nullptr ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId id, int rank) {
  if (rank < 0 || rank >= nranks || !std::filesystem::is_directory(id.internal))
    return ncclInvalidArgument;
  *comm = new ncclComm{id.internal, rank, nranks, -1};
  cudaGetDevice(&(*comm)->device);
  return ncclSuccess;
}

ncclResult_t ncclCommInitAll(ncclComm_t* comms, int count, const int* devices) {
  ncclUniqueId id;
  ncclGetUniqueId(&id);
  for (int rank = 0; rank < count; ++rank) {
    if (std::count(devices, devices + count, devices[rank]) > 1) return ncclInvalidUsage;
  }
  for (int rank = 0; rank < count; ++rank) {
    comms[rank] = new ncclComm{id.internal, rank, count, devices[rank]};
  }
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) { return ncclCommDestroy(comm); }

ncclResult_t ncclCommGetAsyncError(ncclComm_t /*comm*/, ncclResult_t* error) {
  return *error = ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  ++open_groups;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (open_groups == 0) return ncclInvalidUsage;
  if (--open_groups > 0) return ncclSuccess;
  const std::vector<Call> calls = std::exchange(pending, {});
  return std::ranges::all_of(calls, Post) && std::ranges::all_of(calls, Collect) ? ncclSuccess
                                                                                 : ncclInvalidUsage;
}

ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return AddReduction(input, output, count, type, op, -1, 1, comm, stream);
}

ncclResult_t ncclReduce(const void* input, void* output, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
  return AddReduction(input, output, count, type, op, root, 1, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* input, void* output, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return AddReduction(input, output, count, type, op, -1, comm->size, comm, stream);
}

ncclResult_t ncclAllGather(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return Add({comm, KindOfMove("gather", count, type), stream, input, BytesOf(count, type),
              Everyone(comm), Everyone(comm), output, Joined});
}

ncclResult_t ncclBroadcast(const void* input, void* output, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  const bool is_root = comm->rank == root;
  return Add({comm,
              KindOfMove("broadcast", count, type),
              stream,
              input,
              is_root ? BytesOf(count, type) : 0,
              is_root ? Everyone(comm) : std::vector<int>(),
              {root},
              output,
              Joined});
}

ncclResult_t ncclSend(const void* input, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return Add({comm,
              KindOfMove("send", count, type),
              stream,
              input,
              BytesOf(count, type),
              {peer},
              {},
              nullptr,
              Joined});
}

ncclResult_t ncclRecv(void* output, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return Add(
      {comm, KindOfMove("send", count, type), stream, nullptr, 0, {}, {peer}, output, Joined});
}
