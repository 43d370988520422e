// The processes that work on one model.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "infini/rt/communicator.h"

namespace infini::rt {

struct GroupOptions {
  // How long a rank waits for another that has given no sign of a failure.
  double timeout_seconds = 120;
  // Further prefixes, in whose lib folder MPI is looked for.
  std::vector<std::string> roots = {};
};

// A process has at most one, until it exits. All its ranks must make the same calls in the same
// order. If one of them fails where the others go on, exits or does not come in time, the group is
// broken: each call then throws an Error of kind kDeviceFailure, and the process's exit ends all
// ranks. Threads take turns.
class INFINI_API Group {
 public:
  // The ranks that mpiexec has started, or else this process alone. A later call sets the timeout.
  static Group& Join(const GroupOptions& options = {});
  // Null before that.
  static Group* Current();

  int rank() const;
  int size() const;
  // Among the ranks on this host.
  int local_rank() const;
  int local_size() const;
  bool is_broken() const;

  // From now on, an NVIDIA GPU's buffers go through NCCL, if all ranks have that. Each rank names
  // its own device.
  void Connect(Device device);
  // The buffers are on `device`, and the results are complete when it returns. Without NCCL, they
  // go through the host.
  void Run(const std::vector<Collective>& together, Device device = {});
  // The same, after checking that the ranks mean the same exchange. `shape` is compared too.
  // One of all ranks also connects the device.
  void RunChecked(const Collective& collective, Device device, const std::string& shape);

  // Gives the text of each rank.
  std::vector<std::string> Exchange(const std::string& text);
  // Throws Error on all ranks, with the first line that differs, unless all have the same text.
  void RequireEqual(const std::string& lines);
  // For work without exchanges. If it throws on one rank, this throws on all.
  void RequireSuccess(const std::function<void()>& work);
  // For work with exchanges, between which no other thread's may come. If it throws, the ranks that
  // wait for this one are told. If it throws at the same point on all, the group stays usable.
  void Together(const std::function<void()>& work);

  // For a front end whose own checks fail. The first stands in for the next of the three calls that
  // gather texts, of which there have been `agreements`. The second is as a failure in Together.
  void ShareFailure(const std::string& message);
  void TellOfFailure(const std::string& message);
  std::int64_t agreements() const;

 private:
  struct Parts;

  explicit Group(std::unique_ptr<Parts> parts);
  ~Group();

  std::unique_ptr<Parts> parts_;
};

}  // namespace infini::rt
