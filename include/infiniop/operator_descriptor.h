/* What holds for every operator. Its descriptor outlives the handle and the tensor descriptors that
 * it was created from, and any number of threads may run it at once, each with its own workspace.
 * A workspace may have any alignment, and may be null if its needed size is 0. If a call refuses
 * its arguments, it has written nothing. */
#ifndef INFINIOP_OPERATOR_DESCRIPTOR_H
#define INFINIOP_OPERATOR_DESCRIPTOR_H

#include "handle.h"
#include "tensor_descriptor.h"

struct InfiniopDescriptor;

INFINI_C_API infiniStatus_t infiniopGetDescriptorDeviceType(
    const struct InfiniopDescriptor* descriptor, infiniDevice_t* device);

INFINI_C_API infiniStatus_t
infiniopGetDescriptorDeviceId(const struct InfiniopDescriptor* descriptor, int* id);

#endif
