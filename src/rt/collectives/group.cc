#include "infini/rt/group.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <mutex>
#include <sstream>

#include "base/digest.h"
#include "base/format.h"
#include "base/os/os.h"
#include "infini/rt/driver.h"
#include "rt/collectives/mpi_transfer.h"
#include "rt/collectives/nccl.h"
#include "rt/collectives/peers.h"

namespace infini::rt {
namespace {

std::atomic<Group*> current_group = nullptr;

int Ask(const mpi::Api::Function<mpi::Handle, int*>& question, mpi::Handle communicator) {
  int answer = 0;
  question(communicator, &answer);
  return answer;
}

mpi::Handle CopyOfWorld(const mpi::Api& api) {
  mpi::Handle copy = 0;
  api.Comm_dup(mpi::kWorld, &copy);
  api.Comm_set_errhandler(copy, mpi::kErrorsReturn);
  return copy;
}

// Under the launcher of another MPI, each rank would be alone.
void RequireOwnLauncher(const mpi::Api& api) {
  const int size = Ask(api.Comm_size, mpi::kWorld);
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    const char* launched = std::getenv(variable);
    if (launched == nullptr || launched == std::to_string(size)) continue;
    Fail(
        Error::Kind::kDeviceNotFound,
        "the launcher started {} ranks, but MPI sees {}; use the mpiexec that came with libmpi_abi",
        launched, size);
  }
}

// What a rank that has failed sends in place of its text starts with this.
constexpr std::string_view kFailureMark = "\a";

// All ranks have it, so none needs to be told.
class SharedFailure : public Error {
 public:
  using Error::Error;
};

void RefuseFailures(const std::vector<std::string>& texts) {
  for (size_t rank = 0; rank < texts.size(); ++rank) {
    if (!texts[rank].starts_with(kFailureMark)) continue;
    throw SharedFailure(Format("rank {} failed: {}", rank, texts[rank].substr(kFailureMark.size())),
                        Error::Kind::kDeviceFailure);
  }
}

using Header = std::array<char, 128>;

Header HeaderOf(const Collective& collective, const std::string& shape, int64_t failures) {
  constexpr std::array kKinds = {
      "all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce", "send", "send"};
  constexpr std::array kReductions = {"sum", "product", "max", "min", "mean"};
  std::string text = kKinds[static_cast<size_t>(collective.kind)];
  if (collective.reduces())
    text += Format(" ({})", kReductions[static_cast<size_t>(collective.reduction)]);
  if (collective.kind == Collective::Kind::kBroadcast) text += Format(" from {}", collective.peer);
  if (failures > 0 && !collective.is_between_two())
    text += Format(", after {} failed runs,", failures);
  text += Format(" of {} {}{}", collective.count, NameOf(collective.dtype), shape);
  Header header{};
  text.copy(header.data(), header.size() - 1);
  return header;
}

}  // namespace

struct Group::Parts {
  explicit Parts(const mpi::Api& api)
      : api(api),
        data(CopyOfWorld(api)),
        agreements(CopyOfWorld(api)),
        rank(Ask(api.Comm_rank, data)),
        size(Ask(api.Comm_size, data)),
        peers(api, CopyOfWorld(api), rank, size) {
    mpi::Handle local = 0;
    api.Comm_split_type(data, mpi::kSharesMemory, rank, mpi::kNoInfo, &local);
    local_rank = Ask(api.Comm_rank, local);
    local_size = Ask(api.Comm_size, local);
  }

  // They have been counted.
  void RunOnMpi(const std::vector<Collective>& together, Device device, mpi::Handle communicator) {
    transfers.resize(std::max(transfers.size(), together.size()));
    std::vector<mpi::Handle> requests(together.size());
    try {
      for (size_t index = 0; index < together.size(); ++index) {
        requests[index] =
            transfers[index].Start(api, communicator, together[index], device, rank, size);
      }
    } catch (const Error& error) {
      peers.Break(Format("rank {} failed: {}", rank, error.what()));
    }
    const auto are_done = [&] {
      int is_done = 1;
      while (!requests.empty() && is_done != 0) {
        api.Test(&requests.back(), &is_done, nullptr);
        if (is_done != 0) requests.pop_back();
      }
      return requests.empty();
    };
    peers.Await(are_done, std::ranges::any_of(together, &Collective::is_patient));
    for (size_t index = 0; index < together.size(); ++index) {
      transfers[index].Finish();
    }
  }

  // It waits here, since a later wait for the stream could not be given up.
  void RunOnNccl(const std::vector<Collective>& together, Device device,
                 nccl::NcclCommunicator& own) {
    const std::shared_ptr<Driver> driver = DriverFor(device);
    const auto destroy = [&](void* event) {
      IgnoringErrors([&] { driver->DestroyEvent(device.index(), event); });
    };
    try {
      const std::unique_ptr<void, decltype(destroy)> event(driver->CreateEvent(device.index(), 0),
                                                           destroy);
      own.Run(together);
      for (const Collective& collective : together) {
        driver->RecordEvent(device.index(), event.get(), collective.stream);
        const auto is_done = [&] {
          own.CheckQueuedWork();
          return driver->IsEventDone(device.index(), event.get());
        };
        peers.Await(is_done, collective.is_patient);
      }
    } catch (const Error& error) {
      own.Abort();
      peers.Break(Format("rank {} failed: {}", rank, error.what()));
    }
  }

  template <typename T>
  std::vector<T> GatherForAgreement(const std::vector<T>& own) {
    std::vector<T> all(own.size() * size);
    peers.CountAgreement();
    RunOnMpi({{Collective::Kind::kAllGather, own.data(), all.data(), own.size() * sizeof(T),
               DataType::kUInt8}},
             {}, agreements);
    peers.NoteAgreed();
    return all;
  }

  // With a sound exit, MPI is finalised. Otherwise all ranks are ended, lest one wait for good.
  void Exit(int status) {
    int is_finalized = 0;
    api.Finalized(&is_finalized);
    if (is_finalized != 0) return;
    std::fflush(nullptr);
    if (!turn.try_lock() || !peers.Leave(status != 0))
      api.Abort(mpi::kWorld, status != 0 ? status : 1);
    if (api.is_ours) api.Finalize();
  }

  const mpi::Api& api;
  mpi::Handle data;
  // Apart, so that a rank which has gone on to its next run cannot meet another's all-reduce.
  mpi::Handle agreements;
  int rank;
  int size;
  int local_rank = 0;
  int local_size = 1;
  mpi::Peers peers;
  std::recursive_mutex turn;
  std::deque<mpi::Transfer> transfers;
  // By the GPU's index. Null if a rank lacks NCCL.
  std::map<int, std::shared_ptr<Communicator>> on_gpus;
};

Group::Group(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Group::~Group() = default;

Group& Group::Join(const GroupOptions& options) {
  if (!(options.timeout_seconds > 0))
    Fail(Error::Kind::kArgument, "the timeout must be above 0, but is {}", options.timeout_seconds);
  static std::mutex starting;
  const std::scoped_lock once(starting);
  if (Current() == nullptr) {
    const mpi::Api& api = mpi::Api::Get(options.roots);
    RequireOwnLauncher(api);
    current_group = new Group(std::make_unique<Parts>(api));
    os::OnFork(nullptr, nullptr, [] { current_group = nullptr; });
    os::OnExit([](int status) {
      if (Current() != nullptr) IgnoringErrors([&] { Current()->parts_->Exit(status); });
    });
  }
  const std::scoped_lock turn(Current()->parts_->turn);
  Current()->parts_->peers.set_timeout(options.timeout_seconds);
  return *Current();
}

Group* Group::Current() { return current_group; }

int Group::rank() const { return parts_->rank; }
int Group::size() const { return parts_->size; }
int Group::local_rank() const { return parts_->local_rank; }
int Group::local_size() const { return parts_->local_size; }
bool Group::is_broken() const { return parts_->peers.is_broken(); }

void Group::Connect(Device device) {
  const std::scoped_lock turn(parts_->turn);
  if (device.type() != Device::Type::kNvidia || parts_->on_gpus.contains(device.index())) return;
  std::string own;
  RequireSuccess([&] {
    if (!nccl::IsPresent()) return;
    const NcclId id = rank() == 0 ? NewNcclId() : NcclId{};
    own.assign(id.begin(), id.end());
  });
  const std::vector<std::string> ids = Exchange(own);
  std::shared_ptr<Communicator> joined;
  if (std::ranges::count(ids, "") == 0) {
    NcclId id{};
    ids[0].copy(id.data(), id.size());
    RequireSuccess([&] { joined = JoinNccl(device, id, size(), rank()); });
  }
  parts_->on_gpus[device.index()] = joined;
}

void Group::Run(const std::vector<Collective>& together, Device device) {
  if (Current() != this)
    Fail(Error::Kind::kNotSupported, "a forked process is no rank of the group");
  const std::scoped_lock turn(parts_->turn);
  for (const Collective& collective : together) {
    collective.Validate(rank(), size());
  }
  for (const Collective& collective : together) {
    parts_->peers.Count(collective);
  }
  const auto gpu = parts_->on_gpus.find(device.index());
  if (device.type() == Device::Type::kNvidia && gpu != parts_->on_gpus.end() && gpu->second) {
    parts_->RunOnNccl(together, device, dynamic_cast<nccl::NcclCommunicator&>(*gpu->second));
  } else {
    parts_->RunOnMpi(together, device, parts_->data);
  }
}

void Group::RunChecked(const Collective& collective, Device device, const std::string& shape) {
  const std::scoped_lock turn(parts_->turn);
  collective.Validate(rank(), size());
  if (collective.is_between_two() && collective.peer == rank())
    Fail(Error::Kind::kArgument, "rank {} would wait for itself", rank());
  const Header own = HeaderOf(collective, shape, parts_->peers.failures());
  std::vector<Header> all(size(), own);
  const bool is_between_two = collective.is_between_two();
  Collective check{is_between_two ? collective.kind : Collective::Kind::kAllGather,
                   &own,
                   &all[is_between_two ? collective.peer : 0],
                   sizeof(own),
                   DataType::kUInt8,
                   collective.peer};
  check.is_patient = collective.is_patient;
  Run({check});
  const auto other = std::ranges::find_if(all, [&](const Header& each) { return each != own; });
  if (other != all.end()) {
    const std::string message = Format("rank {} has {}, but rank {} has {}", rank(), own.data(),
                                       other - all.begin(), other->data());
    // A sender does not learn of it in another way.
    if (is_between_two) parts_->peers.Break(message);
    Fail(Error::Kind::kArgument, "{}", message);
  }
  if (!is_between_two) Connect(device);
  Run({collective}, device);
}

std::vector<std::string> Group::Exchange(const std::string& text) {
  if (Current() != this)
    Fail(Error::Kind::kNotSupported, "a forked process is no rank of the group");
  using Summary = std::array<uint64_t, 2>;
  const std::scoped_lock turn(parts_->turn);
  const Summary own = {text.size(), Digest().Add(text).value()};
  const std::vector<Summary> summaries = parts_->GatherForAgreement<Summary>({own});
  std::vector<std::string> texts(size(), text);
  if (std::ranges::count(summaries, own) == size()) return texts;
  std::vector<char> padded(text.begin(), text.end());
  padded.resize(std::ranges::max(summaries)[0]);
  const std::vector<char> all = parts_->GatherForAgreement(padded);
  for (size_t rank = 0; rank < texts.size(); ++rank) {
    texts[rank].assign(all.data() + rank * padded.size(), summaries[rank][0]);
  }
  return texts;
}

void Group::RequireEqual(const std::string& lines) {
  const std::vector<std::string> texts = Exchange(lines);
  RefuseFailures(texts);
  const auto other =
      std::ranges::find_if(texts, [&](const auto& text) { return text != texts[0]; });
  if (other == texts.end()) return;
  std::istringstream first(texts[0]);
  std::istringstream second(*other);
  std::string a;
  std::string b;
  while (a == b && (first || second)) {
    if (!std::getline(first, a)) a = "nothing more";
    if (!std::getline(second, b)) b = "nothing more";
  }
  Fail(Error::Kind::kArgument, "the ranks differ: rank 0 has {}, but rank {} has {}", a,
       other - texts.begin(), b);
}

void Group::RequireSuccess(const std::function<void()>& work) {
  const std::scoped_lock turn(parts_->turn);
  try {
    work();
  } catch (const std::exception& error) {
    ShareFailure(error.what());
    throw;
  }
  RequireEqual("work of its own, such as a load");
}

void Group::ShareFailure(const std::string& message) {
  IgnoringErrors([&] { Exchange(Format("{}{}", kFailureMark, message)); });
}

void Group::TellOfFailure(const std::string& message) {
  const std::scoped_lock turn(parts_->turn);
  IgnoringErrors([&] { parts_->peers.TellOfFailure(message); });
}

int64_t Group::agreements() const {
  const std::scoped_lock turn(parts_->turn);
  return parts_->peers.agreements();
}

void Group::Together(const std::function<void()>& work) {
  const std::scoped_lock turn(parts_->turn);
  try {
    work();
  } catch (const SharedFailure&) {
    throw;
  } catch (const std::exception& error) {
    TellOfFailure(error.what());
    throw;
  }
}

}  // namespace infini::rt
