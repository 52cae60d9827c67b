# Fails if OBJECT defines a shared symbol without ISA in its name. The linker could pick that copy
# for a caller on a CPU that lacks the instructions.
execute_process(COMMAND ${NM} --defined-only --extern-only ${OBJECT}
                OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " [TW] [^\n]+" functions "${listing}")
list(FILTER functions EXCLUDE REGEX "${ISA}")
if(functions)
  message(FATAL_ERROR "The ${ISA} object shares code with the others: ${functions}")
endif()
