// The entry of the execution provider: its factory, and what ONNX Runtime asks of it per session.
#include <algorithm>
#include <charconv>
#include <memory>

#include "base/format.h"
#include "provider/fused_node.h"
#include "provider/partition.h"

namespace infini::provider {
namespace {

// ONNX Runtime hands a provider its options as entries of the session.
LoadOptions OptionsOf(const OrtSessionOptions* session) {
  constexpr std::string_view kPrefix = "ep.infiniexecutionprovider.";
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(session, &entries));
  LoadOptions options;
  for (const auto& [key, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (!key.starts_with(kPrefix)) continue;
    const std::string name = key.substr(kPrefix.size());
    if (name != "threads" && name != "precision")
      Fail("{} has no option \"{}\"; it has threads and precision", kName, name);
    options.Set(name, value);
  }
  [[maybe_unused]] const GraphBuilder checks_the_options(options);
  return options;
}

class Provider : public OrtEp {
 public:
  Provider(const OrtSessionOptions* session, const OrtLogger* logger)
      : OrtEp{}, options_(OptionsOf(session)), overrides_(session), logger_(logger) {
    ort_version_supported = kOldestApi;
    GetName = [](const OrtEp*) noexcept { return kName; };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
      return StatusOf([&] { static_cast<Provider*>(self)->Claim(Ort::ConstGraph(graph), claims); });
    };
    Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** nodes, size_t count,
                 OrtNodeComputeInfo** compiled, OrtNode** /*context_nodes*/) noexcept {
      return StatusOf([&] { static_cast<Provider*>(self)->Build(graphs, nodes, count, compiled); });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** compiled, size_t count) noexcept {
      for (size_t index = 0; index < count; ++index) {
        delete static_cast<FusedNode*>(compiled[index]);
      }
    };
  }

 private:
  // The bodies of a branch or a loop are graphs of their own, which are offered before their
  // parent's. So ONNX Runtime keeps the control flow, and the engine runs what is inside.
  void Claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) {
    const auto log = [&](const std::string& text) {
      ORT_CXX_LOG_NOEXCEPT(logger_, ORT_LOGGING_LEVEL_INFO, text.c_str());
    };
    origins_ = OriginsIn(graph);
    OrtNodeFusionOptions fusion{};
    fusion.ort_version_supported = kOldestApi;
    fusion.drop_constant_initializers = true;
    for (const Nodes& nodes : Partition(graph, options_, overrides_, log)) {
      const std::vector<const OrtNode*> handles(nodes.begin(), nodes.end());
      Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, handles.data(),
                                                                          handles.size(), &fusion));
    }
  }

  void Build(const OrtGraph** graphs, const OrtNode** nodes, size_t count,
             OrtNodeComputeInfo** compiled) const {
    std::vector<std::unique_ptr<FusedNode>> built;
    built.reserve(count);
    for (size_t index = 0; index < count; ++index) {
      built.push_back(std::make_unique<FusedNode>(
          Ort::ConstGraph(graphs[index]), Ort::ConstNode(nodes[index]), origins_, options_));
    }
    for (size_t index = 0; index < count; ++index) {
      compiled[index] = built[index].release();
    }
  }

  LoadOptions options_;
  Overrides overrides_;
  Origins origins_;  // Of the graph that was offered last, which is compiled next.
  Ort::Logger logger_;
};

OrtStatus* ListDevices(OrtEpFactory* factory, const OrtHardwareDevice* const* devices, size_t count,
                       OrtEpDevice** listed, size_t capacity, size_t* listed_count) noexcept {
  *listed_count = 0;
  for (size_t index = 0; index < count && capacity > 0; ++index) {
    if (Ort::GetApi().HardwareDevice_Type(devices[index]) != OrtHardwareDeviceType_CPU) continue;
    *listed_count = 1;
    return Ort::GetEpApi().CreateEpDevice(factory, devices[index], nullptr, nullptr, listed);
  }
  return nullptr;
}

template <typename T>
OrtStatus* GiveNone(T** result) {
  *result = nullptr;
  return nullptr;
}

// Tensors are in the CPU's memory, so it has no allocator, transfers or streams of its own.
OrtEpFactory MakeFactory() {
  OrtEpFactory factory{};
  factory.ort_version_supported = kOldestApi;
  factory.GetName = [](const OrtEpFactory*) noexcept { return kName; };
  factory.GetVendor = [](const OrtEpFactory*) noexcept { return "Infini"; };
  factory.GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept { return INFINI_VERSION; };
  factory.GetSupportedDevices = ListDevices;
  factory.CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*,
                        const OrtKeyValuePairs* const*, size_t, const OrtSessionOptions* session,
                        const OrtLogger* logger, OrtEp** provider) noexcept {
    return StatusOf([&] { *provider = std::make_unique<Provider>(session, logger).release(); });
  };
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    delete static_cast<Provider*>(provider);
  };
  factory.CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                               OrtAllocator** allocator) noexcept { return GiveNone(allocator); };
  factory.ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
  factory.CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept {
    return GiveNone(transfer);
  };
  factory.IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  return factory;
}

}  // namespace
}  // namespace infini::provider

extern "C" {

INFINI_API OrtStatus* CreateEpFactories(const char* /*registered_name*/, const OrtApiBase* base,
                                        const OrtLogger* /*logger*/, OrtEpFactory** factories,
                                        size_t capacity, size_t* count) {
  using namespace infini::provider;
  // Asking for an API that the library lacks would print a complaint.
  const std::string_view version = base->GetVersionString();
  uint32_t minor = ORT_API_VERSION;
  if (version.starts_with("1."))
    std::from_chars(&version[2], version.data() + version.size(), minor);
  api_version = std::clamp<uint32_t>(minor, kOldestApi, ORT_API_VERSION);
  Ort::InitApi(base->GetApi(api_version));
  return StatusOf([&] {
    if (capacity < 1) infini::Fail("ONNX Runtime has no room for the provider");
    factories[0] = new OrtEpFactory(MakeFactory());
    *count = 1;
  });
}

INFINI_API OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete factory;
  return nullptr;
}

}  // extern "C"
