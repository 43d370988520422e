#include "rt/collectives/mpi_transfer.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "infini/rt/driver.h"
#include "infini/rt/half.h"

namespace infini::rt::mpi {
namespace {

struct Widened {
  double value;
  double nan_mark;  // 0 for a number. For NaN, it is what wins the reduction.
};

// Calls it with a value of the C++ type. Only a mean brings integers here, and none of 64 bits.
template <typename Visit>
void VisitType(DataType dtype, const Visit& visit) {
  switch (dtype) {
    case DataType::kInt8: return visit(int8_t{});
    case DataType::kInt16: return visit(int16_t{});
    case DataType::kInt32: return visit(int32_t{});
    case DataType::kUInt8: return visit(uint8_t{});
    case DataType::kUInt16: return visit(uint16_t{});
    case DataType::kUInt32: return visit(uint32_t{});
    case DataType::kFloat16: return visit(Float16{});
    case DataType::kBFloat16: return visit(BFloat16{});
    case DataType::kFloat32: return visit(float{});
    default: return visit(double{});
  }
}

Handle TypeOf(DataType dtype) {
  if (IsFloat(dtype)) return dtype == DataType::kFloat32 ? kFloat : kDouble;
  return kInt8 + Handle{8} * std::countr_zero(SizeOf(dtype)) + (IsSignedInteger(dtype) ? 0 : 1);
}

Handle OperationOf(Reduction reduction) {
  constexpr std::array kOperations = {kSum, kProduct, kMax, kMin, kSum};
  return kOperations[static_cast<size_t>(reduction)];
}

void Reserve(Buffer& buffer, size_t bytes) {
  if (buffer.data() == nullptr || buffer.size() < bytes) buffer = Buffer(bytes);
}

}  // namespace

Handle Transfer::Start(const Api& api, Handle communicator, const Collective& collective,
                       Device device, int rank, int size) {
  collective_ = collective;
  device_ = device;
  size_ = size;
  inputs_ = collective.InputCount(rank, size);
  outputs_ = collective.OutputCount(rank, size);
  const Reduction reduction = collective.reduction;
  const bool is_extreme = reduction == Reduction::kMax || reduction == Reduction::kMin;
  is_widened_ =
      collective.reduces() && (IsHalf(collective.dtype) || reduction == Reduction::kMean ||
                               (is_extreme && IsFloat(collective.dtype)));
  const size_t bytes = is_widened_ ? sizeof(Widened) : SizeOf(collective.dtype);
  Reserve(input_, inputs_ * bytes);
  Reserve(output_, outputs_ * bytes);
  const bool has_one_buffer = collective.kind == Collective::Kind::kBroadcast;
  Copy(has_one_buffer ? output_.data() : input_.data(), collective.input, inputs_, true);
  if (is_widened_) Widen();
  return Post(api, communicator);
}

void Transfer::Finish() {
  if (is_widened_) Narrow();
  Copy(collective_.output, output_.data(), outputs_, false);
}

Handle Transfer::Post(const Api& api, Handle communicator) const {
  const auto count = static_cast<Count>(collective_.count * (is_widened_ ? 2 : 1));
  const auto bytes = static_cast<Count>(collective_.count * SizeOf(collective_.dtype));
  const Handle type = is_widened_ ? kDouble : TypeOf(collective_.dtype);
  const Handle operation = OperationOf(collective_.reduction);
  const void* input = input_.data();
  void* output = output_.data();
  const int peer = collective_.peer;
  Handle request = 0;
  switch (collective_.kind) {
    using enum Collective::Kind;
    case kAllReduce:
      api.Iallreduce_c(input, output, count, type, operation, communicator, &request);
      break;
    case kReduce:
      api.Ireduce_c(input, output, count, type, operation, peer, communicator, &request);
      break;
    case kReduceScatter:
      api.Ireduce_scatter_block_c(input, output, count, type, operation, communicator, &request);
      break;
    case kAllGather:
      api.Iallgather_c(input, bytes, kByte, output, bytes, kByte, communicator, &request);
      break;
    case kBroadcast: api.Ibcast_c(output, bytes, kByte, peer, communicator, &request); break;
    case kSend: api.Isend_c(input, bytes, kByte, peer, 0, communicator, &request); break;
    case kReceive: api.Irecv_c(output, bytes, kByte, peer, 0, communicator, &request); break;
  }
  return request;
}

// In place, so from the end.
void Transfer::Widen() {
  const double mark = collective_.reduction == Reduction::kMin ? -1 : 1;
  VisitType(collective_.dtype, [&]<typename T>(T element) {
    for (size_t index = inputs_; index-- > 0;) {
      std::memcpy(&element, input_.data() + index * sizeof(T), sizeof(T));
      Widened wide{};
      if constexpr (std::is_class_v<T>) {
        wide.value = element.ToFloat();
      } else {
        wide.value = element;
      }
      wide.nan_mark = std::isnan(wide.value) ? mark : 0;
      std::memcpy(input_.data() + index * sizeof(wide), &wide, sizeof(wide));
    }
  });
}

void Transfer::Narrow() {
  const double divisor = collective_.reduction == Reduction::kMean ? size_ : 1;
  VisitType(collective_.dtype, [&]<typename T>(T element) {
    for (size_t index = 0; index < outputs_; ++index) {
      Widened wide{};
      std::memcpy(&wide, output_.data() + index * sizeof(wide), sizeof(wide));
      const double value = wide.nan_mark != 0 ? std::nan("") : wide.value / divisor;
      if constexpr (std::is_class_v<T>) {
        element = T::FromDouble(value);
      } else {
        element = static_cast<T>(value);
      }
      std::memcpy(output_.data() + index * sizeof(T), &element, sizeof(T));
    }
  });
}

void Transfer::Copy(void* target, const void* source, size_t count, bool is_to_host) const {
  const size_t bytes = count * SizeOf(collective_.dtype);
  if (bytes == 0) return;
  if (device_.is_cpu()) {
    std::memcpy(target, source, bytes);
    return;
  }
  const std::shared_ptr<Driver> driver = DriverFor(device_);
  driver->Copy(device_.index(), target, source, bytes,
               is_to_host ? CopyKind::kDeviceToHost : CopyKind::kHostToDevice, collective_.stream);
  driver->Synchronize(device_.index(), collective_.stream);
}

}  // namespace infini::rt::mpi
