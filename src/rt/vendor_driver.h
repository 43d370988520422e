// What the drivers of vendors' libraries share: symbols, errors and the current device.
#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/format.h"
#include "infini/rt/driver.h"
#include "rt/library.h"

namespace infini::rt {

// A function of the vendor's library. All return a status that is 0 for success.
template <typename... Parameters>
struct VendorFunction {
  explicit operator bool() const { return address != nullptr; }

  std::string name;
  int (*address)(Parameters...);
};

class VendorDriver : public Driver {
 public:
  int DeviceCount() final { return device_count_; }
  std::string Library() const final { return library_.path(); }
  void Select(int index) final { Check(set_device_.name, set_device_.address(index)); }

 protected:
  struct Symbol {
    template <typename... Parameters>
    operator VendorFunction<Parameters...>() const {
      return {name, reinterpret_cast<int (*)(Parameters...)>(address)};
    }

    std::string name;
    void* address;
  };

  struct Meaning {
    Error::Kind kind;
    std::string text;  // May be empty.
  };

  // Makes a device current in the vendor's library for a while. Another library in the process,
  // such as PyTorch, counts on finding its own choices again.
  class OnDevice {
   public:
    OnDevice(VendorDriver& driver, int index);
    OnDevice(const OnDevice&) = delete;
    OnDevice& operator=(const OnDevice&) = delete;
    ~OnDevice();

   private:
    VendorDriver& driver_;
    std::optional<int> previous_;
    std::optional<int> previous_capture_mode_;
  };

  // How a thread gets ready for the library's calls.
  struct ThreadSetup {
    std::string get_device;
    std::string set_device;
    // A thread may have no context although `get_device` gives it a device.
    bool always_sets_device = false;
    // For a library whose calls would otherwise invalidate a capture on another stream.
    std::string exchange_capture_mode = {};
  };

  VendorDriver(Device::Type type, rt::Library library, const ThreadSetup& setup);

  // Throws Error if it is absent.
  Symbol Required(const std::string& name) const;
  Symbol Optional(const std::string& name) const { return {name, library_.Find(name)}; }
  // For the constructor. Throws Error if there is no device.
  void CountDevices(const VendorFunction<int*>& count);

  virtual Meaning Explain(const std::string& function, int status) = 0;
  // The index within what the library gives as its current device.
  virtual int IndexOf(int current) const { return current; }
  // The text from a library's function for messages, which may be absent.
  template <typename... Parameters>
  static std::string TextFrom(const Symbol& describe, Parameters... arguments) {
    const auto function = reinterpret_cast<const char* (*)(Parameters...)>(describe.address);
    const char* text = function != nullptr ? function(arguments...) : nullptr;
    return text != nullptr ? text : "";
  }
  // Throws Error unless the status is 0.
  void Check(const std::string& function, int status);

  template <typename... Parameters>
  int StatusOn(int index, const VendorFunction<Parameters...>& function,
               std::type_identity_t<Parameters>... arguments) {
    if (!function) RefuseSymbol(function.name);
    const OnDevice scope(*this, index);
    return function.address(arguments...);
  }

  template <typename... Parameters>
  void Call(int index, const VendorFunction<Parameters...>& function,
            std::type_identity_t<Parameters>... arguments) {
    Check(function.name, StatusOn(index, function, arguments...));
  }

  // Calls a function that writes a handle or a pointer through its first parameter.
  template <typename... Parameters>
  void* Create(int index, const VendorFunction<void**, Parameters...>& function,
               std::type_identity_t<Parameters>... arguments) {
    void* created = nullptr;
    Call(index, function, &created, arguments...);
    return created;
  }

  // Some libraries take a handle or a pointer only while its own device is current. These remember
  // that device. What was made elsewhere counts as being on `otherwise`.
  void* Own(int index, void* start, size_t bytes = 1);
  int Disown(void* start, int otherwise);
  int OwnerOf(const void* handle, int otherwise) const;
  // The device whose memory a copy touches; the destination's if there are two.
  int OwnerOfCopy(const void* destination, const void* source, CopyKind kind, int otherwise) const;

  // Those that have had a call. Waiting for any other would start it up.
  std::vector<int> DevicesInUse() const;

 private:
  struct Owned {
    int index;
    size_t bytes;
  };

  [[noreturn]] void RefuseSymbol(const std::string& name) const;

  Device::Type type_;
  rt::Library library_;
  VendorFunction<int*> get_device_;
  VendorFunction<int> set_device_;
  bool always_sets_device_;
  VendorFunction<int*> exchange_capture_mode_;
  int device_count_ = 0;
  std::vector<std::atomic<bool>> is_in_use_;
  std::map<uintptr_t, Owned> owned_;  // Guarded by the LeafLock.
};

}  // namespace infini::rt
