#include "infini/error.h"

namespace infini {

// Defined here so that all libraries share one type_info and can catch each other's errors.
Error::~Error() = default;

}  // namespace infini
