// Keeps a rank from waiting for a peer that will not come.
//
// Each rank counts the exchanges that it has started. When it fails or exits, it sends the others a
// notice with those counts. A rank that waits, and has started more than a notice says, gives up.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <list>
#include <optional>
#include <string_view>

#include "infini/rt/communicator.h"
#include "rt/collectives/mpi_library.h"

namespace infini::rt::mpi {

class Peers {
 public:
  // `communicator` is for the notices alone.
  Peers(const Api& api, Handle communicator, int rank, int size);

  void set_timeout(double seconds) { timeout_seconds_ = seconds; }
  bool is_broken() const { return is_broken_; }
  int64_t agreements() const { return agreements_; }
  // Since the last agreement.
  int64_t failures() const { return failures_; }

  // These two come before an exchange is started, and throw if the group is broken.
  void Count(const Collective& collective);
  // An agreement is an exchange that no rank starts in the midst of a run, so it ends any failure.
  void CountAgreement();
  void NoteAgreed();

  // Throws Error, and breaks the group, if it cannot be done or takes too long.
  void Await(const std::function<bool()>& is_done, bool is_patient);
  void TellOfFailure(std::string_view message);
  [[noreturn]] void Break(std::string_view message);
  // At the process's exit. Returns whether all ranks have come to theirs in good order.
  bool Leave(bool has_failed);

 private:
  enum class News : int64_t { kFailed, kBroken, kLeft };

  struct Notice {
    News news;
    int64_t collectives;
    int64_t agreements;
    int64_t messages;  // Between its sender and its receiver.
    int64_t failures;
    std::array<char, 600> text;
  };

  struct Letter {
    Notice notice;
    Handle request;
  };

  void RequireWhole() const;
  void Tell(News news, std::string_view text);
  void ReadNotices();
  // Empty unless this peer's notice says that it will not take part in what has been started.
  std::string ReasonToGiveUp(int peer) const;

  const Api& api_;
  Handle communicator_;
  int rank_;
  double timeout_seconds_ = 0;
  int64_t collectives_ = 0;
  int64_t agreements_ = 0;
  int64_t agreements_done_ = 0;
  int64_t failures_ = 0;
  std::vector<int64_t> messages_;               // By peer, like the next three.
  std::vector<std::optional<Notice>> notices_;  // The latest failure or break.
  std::vector<std::optional<Notice>> farewells_;
  // One each: with MPICH 5 over TCP, a receive from any source can miss its message.
  std::vector<Letter> inboxes_;
  std::list<Letter> outbox_;
  int64_t unread_farewells_;
  std::atomic<bool> is_broken_ = false;
  std::string cause_;
};

}  // namespace infini::rt::mpi
