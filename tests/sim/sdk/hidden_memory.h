// Memory that faults unless it is exposed. Under ASan, so do the bytes after its end.
#pragma once

#include <cstddef>

namespace sim {

// Every byte is 0xff, which is NaN in each float type.
char* MapHidden(size_t bytes);
void UnmapHidden(const char* start, size_t bytes);

void Expose(const char* start, size_t bytes);
void HideAll();

}  // namespace sim
