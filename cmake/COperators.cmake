# Writes the header and the functions of each C operator. src/capi/ops/operators.cmake is the table.
set(INFINI_C_HEADERS "${PROJECT_BINARY_DIR}/include")
# The written headers include these by relative paths, so that they need no -I once installed.
foreach(header infinicore.h infiniop/handle.h infiniop/operator_descriptor.h infiniop/tensor_descriptor.h)
  configure_file("${PROJECT_SOURCE_DIR}/include/${header}" "${INFINI_C_HEADERS}/${header}" COPYONLY)
endforeach()

# Appends one scalar of the table to the lists that the other two name.
function(infini_add_c_scalar scalar declared_in passed_in)
  string(REGEX REPLACE " ->.*" "" declaration "${scalar}")
  string(REGEX MATCH "[A-Za-z_0-9]+$" name "${declaration}")
  list(APPEND ${declared_in} "${declaration}")
  if(scalar MATCHES " -> ([a-z_0-9]+) = (.+)")
    list(APPEND ${passed_in} "{\"${CMAKE_MATCH_1}\", ${CMAKE_MATCH_2}}")
  elseif(NOT scalar MATCHES " ->$")
    list(APPEND ${passed_in} "{\"${name}\", ${name}}")
  endif()
  set(${declared_in} "${${declared_in}}" PARENT_SCOPE)
  set(${passed_in} "${${passed_in}}" PARENT_SCOPE)
endfunction()

# Appends one tensor of the table to the lists of c_operator.
macro(infini_add_c_tensor tensor)
  string(REGEX MATCH "[A-Za-z_0-9]+" name "${tensor}")
  set(pointer "const void*")
  if("${tensor}" MATCHES "^[>+]")
    set(pointer "void*")
  endif()
  list(APPEND run "${pointer} ${name}")
  list(APPEND pointers ${name})
  if("${tensor}" MATCHES "^\\+")
    list(APPEND tensors "{\"${name}\", nullptr, kUndescribed}")
  elseif("${tensor}" MATCHES ":(.+)")
    list(APPEND tensors "{\"${name}\", nullptr, kList, ${CMAKE_MATCH_1}}")
  else()
    list(APPEND create "infiniopTensorDescriptor_t ${name}")
    set(use kRequired)
    if("${tensor}" MATCHES "\\?$")
      set(use kOptional)
    endif()
    list(APPEND tensors "{\"${name}\", ${name}, ${use}}")
  endif()
endmacro()

function(c_operator op header summary)
  cmake_parse_arguments(PARSE_ARGV 3 row "NO_WORKSPACE" "CALLS;PRELUDE" "RUN")
  get_filename_component(function "${header}" NAME)
  if(row_CALLS)
    set(function ${row_CALLS})
  endif()
  set(type infiniop${op}Descriptor_t)
  set(create "infiniopHandle_t handle" "${type}* descriptor")
  set(run "${type} descriptor")
  if(NOT row_NO_WORKSPACE)
    list(APPEND run "void* workspace" "size_t workspace_size")
  endif()
  foreach(list tensors pointers settings run_settings)
    set(${list} "")
  endforeach()
  foreach(parameter IN LISTS row_UNPARSED_ARGUMENTS)
    if(parameter MATCHES " ")
      infini_add_c_scalar("${parameter}" create settings)
    else()
      infini_add_c_tensor("${parameter}")
    endif()
  endforeach()
  foreach(scalar IN LISTS row_RUN)
    infini_add_c_scalar("${scalar}" run run_settings)
  endforeach()
  list(APPEND run "void* stream")
  list(JOIN create ",\n    " create)
  list(JOIN run ",\n    " run)
  foreach(list tensors pointers settings run_settings)
    list(JOIN ${list} ", " ${list})
  endforeach()

  set(declared "")
  set(defined "")
  macro(add_function name parameters body)
    string(APPEND declared "\nINFINI_C_API infiniStatus_t ${name}(\n    ${parameters});\n")
    string(APPEND defined "\ninfiniStatus_t ${name}(${parameters}) {\n  ${${body}};\n}\n")
  endmacro()
  set(body "return Create(\"${op}\", \"${function}\", handle, descriptor, {${tensors}}, [&] { return Settings{${settings}}; })")
  add_function(infiniopCreate${op}Descriptor "${create}" body)
  set(body "const Workspace* lent = nullptr")
  if(NOT row_NO_WORKSPACE)
    set(body "return GetWorkspaceSize(\"${op}\", descriptor, size)")
    add_function(infiniopGet${op}WorkspaceSize "${type} descriptor, size_t* size" body)
    set(body "const Workspace given{workspace, workspace_size};\n  const Workspace* lent = &given")
  endif()
  string(APPEND body ";\n  return Run(\"${op}\", descriptor, lent, {${pointers}}, [&] { return Settings{${run_settings}}; }, stream)")
  add_function(infiniop${op} "${run}" body)
  set(body "return Destroy(\"${op}\", descriptor)")
  add_function(infiniopDestroy${op}Descriptor "${type} descriptor" body)

  string(MAKE_C_IDENTIFIER "INFINIOP_OPS_${header}_H" guard)
  string(TOUPPER "${guard}" guard)
  string(REGEX REPLACE "[^/]+" ".." up "${header}")
  file(CONFIGURE OUTPUT "${INFINI_C_HEADERS}/infiniop/ops/${header}.h" @ONLY CONTENT [[
/* @summary@ */
#ifndef @guard@
#define @guard@

#include <stdbool.h>

#include "@up@/operator_descriptor.h"
@row_PRELUDE@
typedef struct InfiniopDescriptor* @type@;
@declared@
#endif
]])
  set_property(GLOBAL APPEND_STRING PROPERTY INFINI_C_INCLUDES "#include \"ops/${header}.h\"\n")
  set_property(GLOBAL APPEND_STRING PROPERTY INFINI_C_FUNCTIONS "${defined}")
endfunction()

# After the table.
function(infini_write_c_operators source)
  get_property(includes GLOBAL PROPERTY INFINI_C_INCLUDES)
  get_property(functions GLOBAL PROPERTY INFINI_C_FUNCTIONS)
  file(CONFIGURE OUTPUT "${INFINI_C_HEADERS}/infiniop/operators.h" @ONLY CONTENT [[
/* Every operator. Written by the build. */
@includes@]])
  file(CONFIGURE OUTPUT "${source}" @ONLY CONTENT [[
// Written by the build, from src/capi/ops/operators.cmake.
#include "capi/ops/adapter.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

using namespace infini::capi;
using enum TensorParameter::Use;
// NOLINTBEGIN(misc-unused-parameters): the signatures are given.
@functions@// NOLINTEND(misc-unused-parameters)
]])
endfunction()
