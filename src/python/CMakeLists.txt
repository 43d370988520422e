find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS module.cc)
infini_configure_target(_core)
target_link_libraries(_core PRIVATE infinitensor)
target_compile_definitions(_core PRIVATE INFINI_VERSION="${PROJECT_VERSION}")
if(SKBUILD)
  set_target_properties(_core PROPERTIES INSTALL_RPATH "${INFINI_ORIGIN}/lib")
  install(TARGETS _core LIBRARY DESTINATION infini)
endif()
