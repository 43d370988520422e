// Sends text through the memory of the device that the command line names.
#include <infini/rt.h>

#include <cstdio>
#include <cstdlib>
#include <string>

namespace rt = infini::rt;
namespace runtime = infini::rt::runtime;

void Check(runtime::Error code) {
  if (code == runtime::kSuccess) return;
  std::fprintf(stderr, "error %d: %s\n", code, runtime::GetLastErrorMessage());
  std::exit(EXIT_FAILURE);
}

void RoundTrip(rt::Device device) {
  rt::set_runtime_device_type(device.type());
  Check(runtime::SetDevice(device.index()));

  std::string text = "hello, device";
  void* memory = nullptr;
  runtime::Stream stream = nullptr;
  Check(runtime::Malloc(&memory, text.size()));
  Check(runtime::StreamCreate(&stream));
  Check(runtime::Memset(memory, '*', text.size()));
  Check(runtime::MemcpyAsync(memory, "hello, ", 7, runtime::kMemcpyHostToDevice, stream));
  Check(
      runtime::MemcpyAsync(text.data(), memory, text.size(), runtime::kMemcpyDeviceToHost, stream));
  Check(runtime::StreamSynchronize(stream));
  std::printf("%s gave back: %s\n", device.ToString().c_str(), text.c_str());

  Check(runtime::StreamDestroy(stream));
  Check(runtime::Free(memory));
}

int main(int argc, char** argv) {
  try {
    RoundTrip(rt::Device::Parse(argc > 1 ? argv[1] : "cpu"));
  } catch (const infini::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return EXIT_FAILURE;
  }
}
