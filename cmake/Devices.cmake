# A WITH_<DEVICE> option for each row of the device table. It sets:
#   INFINI_DEVICES           all their names;
#   INFINI_ENABLED_BACKENDS  those that this build serves, first those that were asked for by name;
#   INFINI_DRIVERS           the files in src/rt/drivers that they need;
#   INFINI_KUNLUN_ROOT       a folder to look for XRE in.

set(INFINI_WITH_DEFAULT AUTO CACHE STRING "The value of each WITH_<VENDOR> that is not set")

set(table "${PROJECT_SOURCE_DIR}/src/base/device_table.h")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${table}")
file(STRINGS "${table}" rows REGEX "DeviceRow{\"")

foreach(list INFINI_DEVICES INFINI_ENABLED_BACKENDS INFINI_DRIVERS automatic)
  set(${list} "")
endforeach()
foreach(row IN LISTS rows)
  string(REGEX MATCH "\"([a-z]+)\", \"([a-z_]+)\"" row "${row}")
  set(device ${CMAKE_MATCH_1})
  set(driver ${CMAKE_MATCH_2})
  list(APPEND INFINI_DEVICES ${device})
  string(TOUPPER "WITH_${device}" option)
  # A parent project may have set it as a plain variable.
  if(NOT DEFINED ${option})
    set(default ${INFINI_WITH_DEFAULT})
    if(device STREQUAL "cpu")
      set(default AUTO)
    endif()
    set(${option} ${default} CACHE STRING "Serve the device ${device}: AUTO, ON or OFF")
    set_property(CACHE ${option} PROPERTY STRINGS AUTO ON OFF)
  endif()
  if(NOT ${option})
    continue()
  endif()
  list(APPEND INFINI_DRIVERS ${driver})
  if(${option} STREQUAL "AUTO" AND NOT device STREQUAL "cpu")
    list(APPEND automatic ${device})
  else()
    list(APPEND INFINI_ENABLED_BACKENDS ${device})
  endif()
endforeach()
list(APPEND INFINI_ENABLED_BACKENDS ${automatic})
list(REMOVE_DUPLICATES INFINI_DRIVERS)
if(NOT INFINI_ENABLED_BACKENDS)
  message(FATAL_ERROR "Every device is off. Set WITH_CPU or a WITH_<VENDOR> to ON.")
endif()

include("${CMAKE_CURRENT_LIST_DIR}/KunlunRoot.cmake")
