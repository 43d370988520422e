#pragma once

#include <algorithm>
#include <chrono>

namespace infini::ops {

// How long an idle worker may spin before it sleeps. A fixed time bridges the gap between two
// kernels. Work earns more, to bridge the gap between two runs, such as a decoder's steps: a
// virtual core that has gone to sleep can take milliseconds to come back.
class SpinBudget {
 public:
  using Duration = std::chrono::nanoseconds;

  static constexpr Duration kAlways = std::chrono::milliseconds(1);
  static constexpr Duration kMostSaved = std::chrono::milliseconds(49);
  static constexpr int kWorkPerSpin = 4;

  Duration allowed() const { return kAlways + saved_; }

  void NoteWork(Duration time) { saved_ = std::min(saved_ + time / kWorkPerSpin, kMostSaved); }

  // Spinning and sleeping together.
  void NoteWait(Duration time) { saved_ -= std::clamp(time - kAlways, Duration{}, saved_); }

 private:
  Duration saved_{};
};

}  // namespace infini::ops
