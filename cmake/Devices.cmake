# A WITH_<DEVICE> option for each row of the device table. Sets INFINI_DEVICES to all their names,
# and INFINI_ENABLED_BACKENDS to those that this build serves.

set(table "${PROJECT_SOURCE_DIR}/src/base/device_table.h")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${table}")
file(STRINGS "${table}" rows REGEX "DeviceRow{\"")
list(TRANSFORM rows REPLACE "^[^\"]*\"([a-z]+)\".*" "\\1" OUTPUT_VARIABLE INFINI_DEVICES)

set(INFINI_ENABLED_BACKENDS "")
foreach(device IN LISTS INFINI_DEVICES)
  string(TOUPPER "WITH_${device}" option)
  # A parent project may have set it as a plain variable.
  if(NOT DEFINED ${option})
    set(${option} AUTO CACHE STRING "Serve the device ${device}: ON, OFF, or AUTO for where possible")
    set_property(CACHE ${option} PROPERTY STRINGS AUTO ON OFF)
  endif()
  if(NOT ${option})
    continue()
  elseif(EXISTS "${PROJECT_SOURCE_DIR}/src/rt/drivers/${device}.cc")
    list(APPEND INFINI_ENABLED_BACKENDS ${device})
  elseif(NOT ${option} STREQUAL "AUTO")
    message(FATAL_ERROR "${option} is on, but Infini has no driver for ${device}. Set it to AUTO or OFF.")
  endif()
endforeach()

if(NOT "cpu" IN_LIST INFINI_ENABLED_BACKENDS)
  message(FATAL_ERROR "WITH_CPU is off, but every layer needs the CPU. Set it to AUTO or ON.")
endif()
