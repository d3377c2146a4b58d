# What every target in the project is compiled and linked with.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree has the layout of an installed one, and either can be moved.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

# Designated initialisers leave members at their defaults on purpose.
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers)
if(HEADRACE_WERROR)
  add_compile_options(-Werror)
endif()
if(HEADRACE_SANITIZE)
  add_compile_options(-fsanitize=${HEADRACE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${HEADRACE_SANITIZE})
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    # A shared runtime, as GCC's is: the tests wrap its operator new, and preload it into Python.
    execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so
                    OUTPUT_VARIABLE HEADRACE_ASAN_RUNTIME OUTPUT_STRIP_TRAILING_WHITESPACE)
    cmake_path(GET HEADRACE_ASAN_RUNTIME PARENT_PATH runtime_folder) # The other sanitizers' are there too.
    add_link_options(-shared-libsan LINKER:-rpath,${runtime_folder})
    # The checks' tables are full of pointers, and relocating them is a quarter of what a short process does.
    string(APPEND CMAKE_EXE_LINKER_FLAGS " -no-pie")
  endif()
else()
  # Or a library that lacks a symbol would build, and fail only in the user's program.
  string(APPEND CMAKE_SHARED_LINKER_FLAGS " -Wl,--no-undefined")
endif()

# A unity build compiles each target as one file, in a third of the time. So file-local names must differ within a target.
# A source with flags of its own stays apart and parses every header again, so give flags to its target where you can.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage>) # GCC takes the included files for headers.
endif()

if(HEADRACE_BUILD_ONCE AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_compile_options(--param=ggc-min-heapsize=2097152) # In KiB. GCC spends an eighth of its time collecting garbage.
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# The test programs are many and large, and LLD links them faster than GNU ld. Only debug builds use it, since it cannot
# read what GCC's -flto writes. Debian 12's mold will not do: at some code sizes it puts the RELRO segment on a page that
# is not mapped, and the program does not start.
find_program(LLD ld.lld)
if(LLD AND HEADRACE_TESTS AND CMAKE_BUILD_TYPE STREQUAL "Debug")
  add_link_options(-fuse-ld=lld)
endif()

# headrace_precompile(TARGET [HEADER...]): parses the common standard headers, and these, once for all of the target's
# files. A unity build has no use for that.
function(headrace_precompile target)
  if(NOT CMAKE_UNITY_BUILD)
    target_precompile_headers(${target} PRIVATE <algorithm> <chrono> <functional> <map> <memory> <mutex> <optional>
                              <span> <string> <variant> <vector> ${ARGN})
  endif()
endfunction()
