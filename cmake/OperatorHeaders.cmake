# The headers that follow from the lists of operators.
set(headers "${PROJECT_BINARY_DIR}/include")
set(operators "${PROJECT_SOURCE_DIR}/include/infini/ops/operators.h")
set(unary "${PROJECT_SOURCE_DIR}/src/ops/elementwise/unary.cc")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${operators}" "${unary}")

# A class for each row of UnaryTable: leaky_relu gets LeakyRelu.
file(READ "${unary}" table)
string(REGEX REPLACE ".*& UnaryTable\\(\\) {(.*)& InternalUnaryTable\\(\\) {.*" "\\1" table "${table}")
string(REGEX MATCHALL "\n      {\"[a-z_0-9]+\"" rows "${table}")
set(classes "")
foreach(row IN LISTS rows)
  string(REGEX MATCHALL "[a-z0-9]+" words "${row}")
  list(JOIN words "_" name)
  set(class "")
  foreach(word IN LISTS words)
    string(SUBSTRING "${word}" 0 1 initial)
    string(SUBSTRING "${word}" 1 -1 rest)
    string(TOUPPER "${initial}" initial)
    string(APPEND class "${initial}${rest}")
  endforeach()
  string(APPEND classes "INFINI_OPERATOR(${class}, \"${name}\");\n")
endforeach()
file(CONFIGURE OUTPUT "${headers}/infini/ops/unary_operators.h" @ONLY CONTENT [[
// A class for each function of one element. Written by the build.
#pragma once

#include "infini/ops/operator.h"

namespace infini::ops {

@classes@
}  // namespace infini::ops
]])

# Programs may include one operator at a time, as in <base/gemm.h>.
file(READ "${operators}" text)
string(REGEX MATCHALL "\"[a-z_0-9]+\"" names "${text}${classes}")
foreach(name IN LISTS names)
  string(REPLACE "\"" "" name ${name})
  file(CONFIGURE OUTPUT "${headers}/base/${name}.h" CONTENT "#include <infini/ops.h>\n")
endforeach()

# InfiniOps' clients include these by bare name. They have a folder of their own, so that a shared
# prefix does not get a config.h.
foreach(name config data_type device handle operator runtime tensor)
  file(CONFIGURE OUTPUT "${headers}/infini/bare/${name}.h" CONTENT "#include <infini/ops.h>\n")
endforeach()
