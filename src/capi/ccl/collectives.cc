// The functions of infiniccl.h.
#include <bit>
#include <utility>

#include "base/format.h"
#include "capi/boundary.h"
#include "infini/rt/group.h"
#include "infini/rt/runtime.h"
#include "infiniccl.h"

namespace rt = infini::rt;
using infini::Error;
using infini::Fail;
using infini::Require;
using infini::capi::FromC;
using infini::capi::Guard;
using Kind = rt::Collective::Kind;

struct InfinicclComm {
  int rank() const { return nccl ? nccl->rank() : group->rank(); }
  int size() const { return nccl ? nccl->size() : group->size(); }

  void Add(const std::vector<rt::Collective>& collectives) {
    for (const rt::Collective& collective : collectives) {
      collective.Validate(rank(), size());
    }
    pending.insert(pending.end(), collectives.begin(), collectives.end());
    if (open_groups > 0 || pending.empty()) return;
    const std::vector<rt::Collective> together = std::exchange(pending, {});
    nccl ? nccl->Run(together) : group->Run(together, device);
  }

  std::shared_ptr<rt::Communicator> nccl;
  rt::Group* group = nullptr;  // In place of that.
  rt::Device device = {};
  int open_groups = 0;
  std::vector<rt::Collective> pending = {};
};

namespace {

rt::Reduction ReductionOf(infinicclReduceOp_t op) {
  if (op < INFINICCL_SUM || op > INFINICCL_AVG)
    Fail(Error::Kind::kArgument, "op is {}, which is no reduction", static_cast<int>(op));
  return static_cast<rt::Reduction>(op);
}

infiniStatus_t Run(Kind kind, const void* send, void* recv, size_t count, infiniDtype_t dtype,
                   int peer, infinicclReduceOp_t op, infinicclComm_t comm, void* stream) {
  return Guard([&] {
    Require(comm, "comm");
    if (count == 0) Fail(Error::Kind::kArgument, "the count is 0");
    comm->Add({{kind, send, recv, count, FromC(dtype), peer, ReductionOf(op), stream}});
  });
}

// One exchange for each rank's piece, with that rank as its root.
infiniStatus_t RunByPiece(Kind kind, void* send, void* recv, const size_t* counts, int nranks,
                          infiniDtype_t dtype, infinicclReduceOp_t op, infinicclComm_t comm,
                          void* stream) {
  return Guard([&] {
    if (nranks != Require(comm, "comm")->size())
      Fail(Error::Kind::kArgument, "nranks is {}, but there are {}", nranks, comm->size());
    const bool gathers = kind == Kind::kBroadcast;
    auto* piece = static_cast<std::byte*>(gathers ? Require(recv, "recv") : Require(send, "send"));
    std::vector<rt::Collective> pieces;
    for (int root = 0; root < nranks; ++root) {
      const size_t count = Require(counts, "counts")[root];
      if (count == 0) continue;
      pieces.push_back({kind, gathers ? send : piece, gathers ? piece : recv, count, FromC(dtype),
                        root, ReductionOf(op), stream});
      piece += count * SizeOf(FromC(dtype));
    }
    comm->Add(pieces);
  });
}

bool IsOnNvidia() { return rt::CurrentDevice().type() == rt::Device::Type::kNvidia; }

}  // namespace

const char* infinicclGetLastError() { return infini::LastFailure().message.data(); }

infiniStatus_t infinicclCommInitAll(infiniDevice_t device, infinicclComm_t* comms, int count,
                                    const int* device_ids) {
  return Guard([&] {
    if (FromC(device) != rt::Device::Type::kNvidia) {
      Fail(Error::Kind::kDeviceNotSupported,
           "only NVIDIA's GPUs can be ranks in one process; use infinicclCommInitRank under "
           "mpiexec");
    }
    Require(comms, "comms");
    if (count < 1) Fail(Error::Kind::kArgument, "the count is {}", count);
    for (auto& each : rt::JoinNccl({Require(device_ids, "device_ids"), device_ids + count})) {
      *comms++ = new InfinicclComm{std::move(each)};
    }
  });
}

infiniStatus_t infinicclGetUniqueId(infinicclUniqueId_t* id) {
  return Guard([&] {
    *Require(id, "id") =
        std::bit_cast<infinicclUniqueId_t>(IsOnNvidia() ? rt::NewNcclId() : rt::NcclId{});
  });
}

infiniStatus_t infinicclCommInitRank(infinicclComm_t* comm, int nranks, infinicclUniqueId_t id,
                                     int rank) {
  return Guard([&] {
    Require(comm, "comm");
    if (rank < 0 || rank >= nranks)
      Fail(Error::Kind::kArgument, "there is no rank {} among {}", rank, nranks);
    const rt::Device device = rt::CurrentDevice();
    if (IsOnNvidia()) {
      *comm = new InfinicclComm{rt::JoinNccl(device, std::bit_cast<rt::NcclId>(id), nranks, rank)};
      return;
    }
    rt::Group& group = rt::Group::Current() != nullptr ? *rt::Group::Current() : rt::Group::Join();
    if (group.rank() != rank || group.size() != nranks) {
      Fail(Error::Kind::kArgument, "mpiexec has made this process rank {} of {}, and not {} of {}",
           group.rank(), group.size(), rank, nranks);
    }
    *comm = new InfinicclComm{nullptr, &group, device};
  });
}

infiniStatus_t infinicclCommDestroy(infinicclComm_t comm) {
  return Guard([&] { delete comm; });
}

infiniStatus_t infinicclGroupStart(infinicclComm_t comm) {
  return Guard([&] { ++Require(comm, "comm")->open_groups; });
}

infiniStatus_t infinicclGroupEnd(infinicclComm_t comm) {
  return Guard([&] {
    if (Require(comm, "comm")->open_groups == 0)
      Fail(Error::Kind::kArgument, "no group has been started");
    --comm->open_groups;
    comm->Add({});
  });
}

infiniStatus_t infinicclAllReduce(void* send, void* recv, size_t count, infiniDtype_t dtype,
                                  infinicclReduceOp_t op, infinicclComm_t comm,
                                  infinirtStream_t stream) {
  return Run(Kind::kAllReduce, send, recv, count, dtype, 0, op, comm, stream);
}

infiniStatus_t infinicclBroadcast(const void* send, void* recv, size_t count, infiniDtype_t dtype,
                                  int root, infinicclComm_t comm, infinirtStream_t stream) {
  return Run(Kind::kBroadcast, send, recv, count, dtype, root, INFINICCL_SUM, comm, stream);
}

infiniStatus_t infinicclSend(const void* send, size_t count, infiniDtype_t dtype, int peer,
                             infinicclComm_t comm, infinirtStream_t stream) {
  return Run(Kind::kSend, send, nullptr, count, dtype, peer, INFINICCL_SUM, comm, stream);
}

infiniStatus_t infinicclRecv(void* recv, size_t count, infiniDtype_t dtype, int peer,
                             infinicclComm_t comm, infinirtStream_t stream) {
  return Run(Kind::kReceive, nullptr, recv, count, dtype, peer, INFINICCL_SUM, comm, stream);
}

infiniStatus_t infinicclAllGather(void* send, void* recv, size_t send_count, infiniDtype_t dtype,
                                  infinicclComm_t comm, infinirtStream_t stream) {
  return Run(Kind::kAllGather, send, recv, send_count, dtype, 0, INFINICCL_SUM, comm, stream);
}

infiniStatus_t infinicclReduceScatter(void* send, void* recv, size_t recv_count,
                                      infiniDtype_t dtype, infinicclReduceOp_t op,
                                      infinicclComm_t comm, infinirtStream_t stream) {
  return Run(Kind::kReduceScatter, send, recv, recv_count, dtype, 0, op, comm, stream);
}

infiniStatus_t infinicclAllGatherV(void* send, void* recv, const size_t* recv_counts, int nranks,
                                   infiniDtype_t dtype, infinicclComm_t comm,
                                   infinirtStream_t stream) {
  return RunByPiece(Kind::kBroadcast, send, recv, recv_counts, nranks, dtype, INFINICCL_SUM, comm,
                    stream);
}

infiniStatus_t infinicclReduceScatterV(void* send, void* recv, const size_t* send_counts,
                                       int nranks, infiniDtype_t dtype, infinicclReduceOp_t op,
                                       infinicclComm_t comm, infinirtStream_t stream) {
  return RunByPiece(Kind::kReduce, send, recv, send_counts, nranks, dtype, op, comm, stream);
}
