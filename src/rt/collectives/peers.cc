#include "rt/collectives/peers.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/format.h"

namespace infini::rt::mpi {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// A peer is usually microseconds away. Later, it may need this very core.
constexpr Seconds kSpin{20e-6};
constexpr Seconds kYield{20e-3};
constexpr Seconds kLongestNap{1e-3};
// How long a rank that has failed lets the others report that, before it ends them.
constexpr Seconds kGrace{3};

}  // namespace

Peers::Peers(const Api& api, Handle communicator, int rank, int size)
    : api_(api),
      communicator_(communicator),
      rank_(rank),
      messages_(size),
      notices_(size),
      farewells_(size),
      inboxes_(size),
      unread_farewells_(size - 1) {}

void Peers::RequireWhole() const {
  if (is_broken_) Fail(Error::Kind::kDeviceFailure, "the group is broken: {}", cause_);
}

void Peers::Count(const Collective& collective) {
  RequireWhole();
  ++(collective.is_between_two() ? messages_[collective.peer] : collectives_);
}

void Peers::CountAgreement() {
  RequireWhole();
  ++agreements_;
}

void Peers::NoteAgreed() {
  agreements_done_ = agreements_;
  failures_ = 0;
  ReadNotices();
}

void Peers::Await(const std::function<bool()>& is_done, bool is_patient) {
  const Clock::time_point start = Clock::now();
  std::string reason;
  try {
    while (reason.empty() && !is_done()) {
      const Seconds waited = Clock::now() - start;
      if (waited < kSpin) continue;
      std::this_thread::yield();
      if (waited < kYield) continue;
      std::this_thread::sleep_for(std::min(waited / 100, kLongestNap));
      ReadNotices();
      for (int peer = 0; reason.empty() && peer < std::ssize(notices_); ++peer) {
        reason = ReasonToGiveUp(peer);
      }
      if (reason.empty() && !is_patient && waited.count() > timeout_seconds_)
        reason = Format("rank {} waited {} seconds for the others", rank_, timeout_seconds_);
    }
  } catch (const Error& error) {
    reason = error.what();
  }
  if (!reason.empty()) Break(reason);
}

std::string Peers::ReasonToGiveUp(int peer) const {
  const auto is_behind = [&](const Notice& notice) {
    return notice.collectives < collectives_ || notice.messages < messages_[peer];
  };
  if (const std::optional<Notice>& notice = notices_[peer]) {
    if (notice->news == News::kBroken) return notice->text.data();
    const bool is_its_alone =
        notice->agreements >= agreements_done_ && notice->failures > failures_;
    if (is_its_alone && is_behind(*notice))
      return Format("rank {} failed: {}", peer, notice->text.data());
  }
  const std::optional<Notice>& farewell = farewells_[peer];
  const bool is_missed = farewell && (is_behind(*farewell) || farewell->agreements < agreements_);
  return is_missed ? Format("rank {} has exited", peer) : "";
}

void Peers::TellOfFailure(std::string_view message) {
  if (is_broken_) return;
  ++failures_;
  Tell(News::kFailed, message);
}

void Peers::Break(std::string_view message) {
  if (!is_broken_) {
    cause_ = message;
    is_broken_ = true;
    IgnoringErrors([&] { Tell(News::kBroken, message); });
  }
  Fail(Error::Kind::kDeviceFailure, "the group is broken: {}", cause_);
}

void Peers::Tell(News news, std::string_view text) {
  for (int peer = 0; peer < std::ssize(notices_); ++peer) {
    if (peer == rank_) continue;
    Letter& letter = outbox_.emplace_back();
    letter.notice = {news, collectives_, agreements_, messages_[peer], failures_, {}};
    text.copy(letter.notice.text.data(), letter.notice.text.size() - 1);
    api_.Isend_c(&letter.notice, sizeof(Notice), kByte, peer, 0, communicator_, &letter.request);
  }
  ReadNotices();
}

void Peers::ReadNotices() {
  const auto is_complete = [&](Letter& letter) {
    int is_done = 0;
    api_.Test(&letter.request, &is_done, nullptr);
    return is_done != 0;
  };
  for (auto letter = outbox_.begin(); letter != outbox_.end();) {
    letter = is_complete(*letter) ? outbox_.erase(letter) : std::next(letter);
  }
  // A farewell is a peer's last notice, so no request is left open at the end.
  for (int peer = 0; peer < std::ssize(inboxes_); ++peer) {
    Letter& inbox = inboxes_[peer];
    while (peer != rank_ && !farewells_[peer]) {
      if (inbox.request == 0)
        api_.Irecv_c(&inbox.notice, sizeof(Notice), kByte, peer, 0, communicator_, &inbox.request);
      if (!is_complete(inbox)) break;
      inbox.request = 0;
      const bool has_left = inbox.notice.news == News::kLeft;
      (has_left ? farewells_ : notices_)[peer] = inbox.notice;
      unread_farewells_ -= has_left ? 1 : 0;
    }
  }
}

bool Peers::Leave(bool has_failed) {
  Tell(News::kLeft, "");
  const auto is_break = [](const auto& notice) { return notice && notice->news == News::kBroken; };
  const auto is_whole = [&] { return !is_broken_ && std::ranges::none_of(notices_, is_break); };
  Clock::time_point last_calm = Clock::now();
  while (unread_farewells_ > 0 || !outbox_.empty()) {
    // The others may have long work of their own left.
    if (!has_failed && is_whole()) last_calm = Clock::now();
    if (Clock::now() - last_calm > kGrace) return false;
    std::this_thread::sleep_for(kLongestNap);
    ReadNotices();
  }
  return is_whole();
}

}  // namespace infini::rt::mpi
