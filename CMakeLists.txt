cmake_minimum_required(VERSION 3.21)
project(fastcast LANGUAGES CXX)

option(FASTCAST_STRICT "Fail on warnings, and on code that leaks between instruction sets" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)
include(cmake/xsimd.cmake)

include_directories(csrc)
if(NOT MSVC)
  # The kernels ask for each fused multiply-add by name, so that results do not depend on inlining.
  add_compile_options(-Wall -Wextra -ffp-contract=off -fno-math-errno)
  # GCC 12 raises these on its own AVX-512 headers.
  add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-uninitialized>")
  add_compile_options($<$<BOOL:${FASTCAST_STRICT}>:-Werror>)
endif()

file(GLOB bindings CONFIGURE_DEPENDS csrc/bindings/*.cpp)
pybind11_add_module(_core NO_EXTRAS ${bindings} csrc/runtime/dispatch.cpp)
target_link_libraries(_core PRIVATE Threads::Threads xsimd)

# Compiles every kernel for one instruction set. Renaming xsimd's namespace keeps the linker from
# handing one set's copy of an inline function to another.
function(add_instruction_set name)
  add_library(${name} OBJECT csrc/runtime/instruction_set.cpp)
  target_compile_options(${name} PRIVATE ${ARGN})
  target_compile_definitions(${name} PRIVATE FASTCAST_ISA=${name} xsimd=xsimd_${name})
  target_link_libraries(${name} PRIVATE xsimd)
  target_sources(_core PRIVATE $<TARGET_OBJECTS:${name}>)
  if(FASTCAST_STRICT)
    add_custom_command(TARGET _core POST_BUILD COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM}
      -DISA=${name} -DOBJECT=$<TARGET_OBJECTS:${name}> -P ${PROJECT_SOURCE_DIR}/cmake/symbols.cmake)
  endif()
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
  add_instruction_set(neon)
elseif(MSVC)
  add_instruction_set(sse2)
  add_instruction_set(avx2 /arch:AVX2)
  add_instruction_set(avx512 /arch:AVX512)
else()
  add_instruction_set(sse2)
  add_instruction_set(avx2 -mavx2 -mfma)
  add_instruction_set(avx512 -mavx512f -mavx512cd -mavx512dq -mavx512bw -mfma)
endif()

install(TARGETS _core DESTINATION fastcast)
install(DIRECTORY csrc/cuda/ DESTINATION fastcast/backends/cuda/sources)
