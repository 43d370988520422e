// What the host's side of the module needs from the vendor's runtime.
#pragma once

namespace infini::cuda {

// Throws Error, which names the call, unless the runtime's status is success.
void CheckCall(const char* call, int status);

// Makes a device current for a while, and keeps the thread's calls from invalidating a capture on
// another stream. Other libraries count on finding their own choices again.
class DeviceScope {
 public:
  explicit DeviceScope(int index);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  int index_;
  int previous_;
  int previous_capture_mode_;
};

int CurrentDeviceIndex();
bool IsCapturing(void* stream);

// Of the runtime that the kernels were compiled for.
int RuntimeMajorVersion();
// Whether they call the runtime that this handle from dlopen is of.
bool UsesRuntime(void* library);

}  // namespace infini::cuda
