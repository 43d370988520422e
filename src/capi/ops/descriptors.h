// The objects behind the C API's opaque pointers.
#pragma once

#include <initializer_list>
#include <vector>

#include "capi/boundary.h"
#include "infini/ops/operators.h"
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

// A prepared call, whose arguments are its inputs, its settings and then its one output.
struct InfiniopDescriptor {
  using Settings = infini::ops::ArgumentList;

  // The settings may borrow only from what lives for ever.
  InfiniopDescriptor(const InfiniopHandle& handle, const infini::ops::Function& function,
                     std::vector<infini::ops::Tensor> inputs,
                     std::vector<infini::ops::Argument> settings, infini::ops::Tensor output);

  // `settings` replace those of the preparation, unless they are empty.
  void Run(const infini::ops::Handle& handle, void* output_data,
           std::initializer_list<const void*> input_data, Settings new_settings = {}) const;

  const infini::ops::Function& function;
  infini::rt::Device device;
  std::vector<infini::ops::Tensor> inputs;
  std::vector<infini::ops::Argument> settings;
  infini::ops::Tensor output;
  infini::ops::PreparedCall call;
};
