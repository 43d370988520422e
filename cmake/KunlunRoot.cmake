# Sets INFINI_KUNLUN_ROOT to XRE's folder, if a variable or the environment names one. Infini's own
# build uses this, and so does a program that finds InfiniRT.
set(INFINI_KUNLUN_ROOT "")
foreach(root "${InfiniRT_KUNLUN_ROOT}" "${XRE_ROOT}" "$ENV{InfiniRT_KUNLUN_ROOT}" "$ENV{XRE_ROOT}")
  if(root)
    get_filename_component(INFINI_KUNLUN_ROOT "${root}" ABSOLUTE)
    break()
  endif()
endforeach()
