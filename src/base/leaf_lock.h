#pragma once

#include <mutex>

namespace infini {

// The one lock of a library, for brief look-ups that take no other lock. A fork waits for it, so a
// child never inherits it from a thread that does not exist there.
std::unique_lock<std::mutex> LeafLock();

}  // namespace infini
