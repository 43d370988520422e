// For calls that return a status in place of throwing. Each library that compiles this keeps a
// last failure of its own for each thread.
#pragma once

#include <array>

#include "base/format.h"

namespace infini {

struct Failure {
  Error::Kind kind = Error::Kind::kOther;
  int vendor_code = 0;
  std::array<char, 1024> message = {};  // Of a fixed size, so that noting it cannot fail.
};

const Failure& LastFailure();
void NoteFailure(Error::Kind kind, const char* message, int vendor_code = 0) noexcept;
// For use inside a catch block.
void NoteException() noexcept;

// No exception gets past this.
template <typename Work>
bool Succeeds(const Work& work) noexcept {
  try {
    work();
    return true;
  } catch (...) {
    NoteException();
    return false;
  }
}

template <typename T>
T* Require(T* pointer, const char* name) {
  if (pointer == nullptr) Fail(Error::Kind::kNullPointer, "{} is a null pointer", name);
  return pointer;
}

}  // namespace infini
