// InfiniCore's operators that this C API lacks. Its Python package looks up all of their functions
// when it is imported, so they exist here to refuse. No header declares them.
#include "capi/boundary.h"

#define INFINI_ABSENT_FUNCTION(name)                                                              \
  INFINI_C_API infiniStatus_t name() {                                                            \
    return infini::capi::Refuse(infini::Error::Kind::kNotSupported, #name " is not implemented"); \
  }

#define INFINI_ABSENT(Op)                                \
  INFINI_ABSENT_FUNCTION(infiniopCreate##Op##Descriptor) \
  INFINI_ABSENT_FUNCTION(infiniopGet##Op##WorkspaceSize) \
  INFINI_ABSENT_FUNCTION(infiniop##Op)                   \
  INFINI_ABSENT_FUNCTION(infiniopDestroy##Op##Descriptor)

INFINI_ABSENT(AwqMarlinGemm)
INFINI_ABSENT(AwqMarlinRepack)
INFINI_ABSENT(DeepseekMoe)
INFINI_ABSENT(GptqMarlinGemm)
INFINI_ABSENT(GptqMarlinRepack)
INFINI_ABSENT(GptqQyblasGemm)
INFINI_ABSENT(NsaCompressPagedCache)
INFINI_ABSENT(NsaPagedAttention)
INFINI_ABSENT_FUNCTION(infiniopDeepseekMoeWithDevicePtrs)
