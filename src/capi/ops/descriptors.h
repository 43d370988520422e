// The objects behind a handle and a tensor descriptor.
#pragma once

#include "capi/boundary.h"
#include "infini/ops/function.h"
#include "infiniop.h"

struct InfiniopHandle {
  infini::rt::Device device;
  infini::ops::Config config;

  // The described tensor on this device, without data. `name` is for the error if it is null.
  infini::ops::Tensor TensorOf(infiniopTensorDescriptor_t descriptor, const char* name) const;
};

struct InfiniopTensorDescriptor {
  infini::ops::Tensor tensor;
};
