#include "base/last_failure.h"

#include <cstdio>
#include <new>

namespace infini {
namespace {

thread_local Failure last_failure;

}  // namespace

const Failure& LastFailure() { return last_failure; }

void NoteFailure(Error::Kind kind, const char* message, int vendor_code) noexcept {
  last_failure.kind = kind;
  last_failure.vendor_code = vendor_code;
  std::snprintf(last_failure.message.data(), last_failure.message.size(), "%s", message);
}

void NoteException() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    NoteFailure(error.kind(), error.what(), error.vendor_code());
  } catch (const std::bad_alloc&) {
    NoteFailure(Error::Kind::kOutOfMemory, "out of memory");
  } catch (const std::exception& error) {
    NoteFailure(Error::Kind::kDeviceFailure, error.what());
  } catch (...) {
    NoteFailure(Error::Kind::kDeviceFailure, "an unknown exception");
  }
}

}  // namespace infini
