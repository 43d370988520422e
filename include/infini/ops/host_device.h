// For headers in plain C++17 whose arithmetic a device's kernels share with the reference.
#pragma once

// A device's compiler gets from its build what makes a function run on both sides.
#ifndef INFINI_HOST_DEVICE
#define INFINI_HOST_DEVICE
#endif
