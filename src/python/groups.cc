#include "python/groups.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "infini/rt/group.h"
#include "python/gil.h"

namespace infini::python {
namespace {

namespace nb = nanobind;
using Kind = rt::Collective::Kind;
using Bytes = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using ConstBytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

// The group itself lasts until the process exits.
struct GroupHandle {
  rt::Group* group;
};

void Exchange(const GroupHandle& self, Kind kind, const ConstBytes& input, const Bytes& output,
              const std::string& dtype, const std::string& shape, int peer,
              const std::string& reduction) {
  rt::Collective collective{kind,
                            input.data(),
                            output.data(),
                            0,
                            rt::DataTypeFromName(dtype),
                            peer,
                            rt::ReductionFromName(reduction)};
  const bool counts_output = kind == Kind::kReduceScatter || kind == Kind::kReceive;
  collective.count = (counts_output ? output.size() : input.size()) / SizeOf(collective.dtype);
  WithoutGil([&] { self.group->RunChecked(collective, {}, shape); });
}

// In one exchange if it is short, since a server sends one before each step.
nb::bytes BroadcastBytes(const GroupHandle& self, const nb::bytes& given) {
  constexpr size_t kFirstBytes = 8192;
  std::string message(sizeof(uint64_t), '\0');
  uint64_t size = given.size();
  std::memcpy(message.data(), &size, sizeof(size));
  message.append(given.c_str(), given.size());
  const auto broadcast = [&](size_t begin, size_t end) {
    message.resize(std::max(message.size(), end));
    rt::Collective part{Kind::kBroadcast, &message[begin], &message[begin], end - begin,
                        rt::DataType::kUInt8};
    part.is_patient = begin == 0 && self.group->rank() != 0;
    self.group->Run({part});
  };
  WithoutGil([&] {
    self.group->Together([&] {
      broadcast(0, kFirstBytes);
      std::memcpy(&size, message.data(), sizeof(size));
      if (sizeof(size) + size > kFirstBytes) broadcast(kFirstBytes, sizeof(size) + size);
    });
  });
  return nb::bytes(message.data() + sizeof(size), size);
}

}  // namespace

void DefineGroups(nb::module_& module) {
  nb::enum_<Kind>(module, "Collective")
      .value("all_reduce", Kind::kAllReduce)
      .value("all_gather", Kind::kAllGather)
      .value("reduce_scatter", Kind::kReduceScatter)
      .value("broadcast", Kind::kBroadcast)
      .value("send", Kind::kSend)
      .value("receive", Kind::kReceive);

  nb::class_<GroupHandle>(module, "Group")
      .def("rank", [](const GroupHandle& self) { return self.group->rank(); })
      .def("size", [](const GroupHandle& self) { return self.group->size(); })
      .def("local_rank", [](const GroupHandle& self) { return self.group->local_rank(); })
      .def("is_broken", [](const GroupHandle& self) { return self.group->is_broken(); })
      .def("agreements",
           [](const GroupHandle& self) {
             return WithoutGil([&] { return self.group->agreements(); });
           })
      .def("share_failure",
           [](const GroupHandle& self, const std::string& message) {
             WithoutGil([&] { self.group->ShareFailure(message); });
           })
      .def("tell_of_failure",
           [](const GroupHandle& self, const std::string& message) {
             WithoutGil([&] { self.group->TellOfFailure(message); });
           })
      .def("exchange", Exchange)
      .def("broadcast_bytes", BroadcastBytes);

  module.def("join_group", [](double timeout, const std::vector<std::string>& roots) {
    return GroupHandle{WithoutGil([&] { return &rt::Group::Join({timeout, roots}); })};
  });
}

}  // namespace infini::python
