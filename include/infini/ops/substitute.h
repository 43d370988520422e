// Keeps reports true when a kernel finds only as it runs that its prepared method cannot serve, as
// when a vendor's library declines a pointer.
#pragma once

#include <string_view>

#include "infini/export.h"

namespace infini::ops {

// For a kernel's `run`: the name to show for this run in place of its own. It must be static.
INFINI_API void NoteSubstitute(std::string_view kernel_name);

// What this thread has noted since its last call of this, or else "".
INFINI_API std::string_view TakeSubstitute();

}  // namespace infini::ops
