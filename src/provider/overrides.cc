#include "provider/overrides.h"

namespace infini::provider {

Overrides::Overrides(const OrtSessionOptions* session)
    : copy_(Ort::ConstSessionOptions(session).Clone()),
      probe_(Ort::Value::CreateTensor(Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU),
                                      &number_, 1, nullptr, 0)) {}

// No call lists them, but the options refuse a second initializer of one name.
bool Overrides::Has(const std::string& name) {
  const auto [answer, is_new] = answers_.try_emplace(name);
  if (is_new) {
    answer->second = !Ort::Status(Ort::GetApi().AddInitializer(copy_, name.c_str(), probe_)).IsOK();
  }
  return answer->second;
}

}  // namespace infini::provider
