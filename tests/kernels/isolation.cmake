# Fails if code built for one instruction set shares a symbol with the rest of the library. The
# linker keeps one copy of a shared inline function, and it might be the one with wide instructions.
execute_process(COMMAND "${NM}" --demangle --extern-only --defined-only ${OBJECTS}
  OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[0-9a-f]+ [A-Za-z] [^\n]+" symbols "${listing}")
if(NOT symbols MATCHES "infini::cpu::${ISA}::kMicrokernels")
  message(FATAL_ERROR "the table of microkernels is not among these symbols:\n${listing}")
endif()
list(FILTER symbols EXCLUDE REGEX "infini::cpu::${ISA}::|hwy::N_|gxx_personality")
if(symbols)
  message(FATAL_ERROR "shared with other instruction sets: ${symbols}")
endif()
