# Defines the target `xsimd`: a system copy if it is new enough, else the one inside pythran.
find_package(xsimd 14.1 CONFIG QUIET)
if(NOT xsimd_FOUND)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "from importlib.util import find_spec; print(*find_spec('pythran').submodule_search_locations)"
    OUTPUT_VARIABLE pythran_folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  file(TO_CMAKE_PATH "${pythran_folder}" pythran_folder)
  add_library(xsimd INTERFACE IMPORTED)
  target_include_directories(xsimd SYSTEM INTERFACE "${pythran_folder}")
endif()
