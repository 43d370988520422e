// One Collective as a request of MPI.
#pragma once

#include "infini/rt/buffer.h"
#include "infini/rt/communicator.h"
#include "rt/collectives/mpi_library.h"

namespace infini::rt::mpi {

// MPI cannot cancel a collective, so it gets only this object's memory, which outlives a request
// that is given up. That also lets a device's buffers take part. It may be used again and again.
class Transfer {
 public:
  Handle Start(const Api& api, Handle communicator, const Collective& collective, Device device,
               int rank, int size);
  // Once the request is complete.
  void Finish();

 private:
  Handle Post(const Api& api, Handle communicator) const;
  void Widen();
  void Narrow();
  void Copy(void* target, const void* source, size_t count, bool is_to_host) const;

  Collective collective_{};
  Device device_;
  int size_ = 1;
  size_t inputs_ = 0;
  size_t outputs_ = 0;
  // It is reduced as pairs of float64: the value, and whether it is NaN. MPI has no 16-bit floats
  // and no mean, and its extremes may drop a NaN.
  bool is_widened_ = false;
  Buffer input_;
  Buffer output_;
};

}  // namespace infini::rt::mpi
