#include "infini/ops/module.h"

INFINI_KERNEL_MODULE([] {})
