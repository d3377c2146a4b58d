# One program holds the engine's tests. Those that need a real GPU skip, with the reason, where there is none.

find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)
find_program(HEADRACE_PYTEST NAMES pytest-3 pytest REQUIRED)

# Labels the test NAME of the file SUITE "sanitized" if both sanitizer presets run all of it. So it is of a part that they
# have, no preset leaves it out, and it neither asks about sanitizers nor uses more of the build than the command.
function(headrace_label_if_sanitized name suite)
  file(STRINGS ${suite} exceptions REGEX "sanitizers|SANITIZERS|build_dir|BUILD_DIR")
  if(exceptions OR NOT name MATCHES "^(bench|cli|s3|serve)\\.")
    return()
  endif()
  file(READ ${PROJECT_SOURCE_DIR}/CMakePresets.json presets)
  string(JSON count LENGTH ${presets} testPresets)
  foreach(index RANGE ${count})
    string(JSON left_out ERROR_VARIABLE has_no_filter GET ${presets} testPresets ${index} filter exclude name)
    if(NOT has_no_filter AND name MATCHES ${left_out})
      return()
    endif()
  endforeach()
  set_tests_properties(${name} PROPERTIES LABELS sanitized)
endfunction()

# headrace_add_pytests(PREFIX [NAME=VALUE...]): makes each test_NAME.py of the current folder the test PREFIX.NAME.
function(headrace_add_pytests prefix)
  set(environment HEADRACE_BIN=$<TARGET_FILE:headrace_cli> HEADRACE_BUILD_DIR=${PROJECT_BINARY_DIR}
                  PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tools PYTHONDONTWRITEBYTECODE=1 AWS_EC2_METADATA_DISABLED=true)
  list(APPEND environment HEADRACE_TEST_SANITIZERS=${HEADRACE_SANITIZE} ${ARGN})
  file(GLOB suites CONFIGURE_DEPENDS test_*.py)
  foreach(suite ${suites})
    cmake_path(GET suite STEM name)
    string(REGEX REPLACE "^test_" "${prefix}." name ${name})
    add_test(NAME ${name} COMMAND ${HEADRACE_PYTEST} -p no:cacheprovider ${suite})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in ")
    headrace_label_if_sanitized(${name} ${suite})
  endforeach()
endfunction()

# Test programs have the engine linked in, so it looks for this library beside them.
set(crc_library libheadrace-crc.so.${HEADRACE_ABI})
file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
file(CREATE_LINK ../lib/${crc_library} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${crc_library} SYMBOLIC)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(headrace_test_support OBJECT ${support_sources})
target_include_directories(headrace_test_support PUBLIC .)
target_link_libraries(headrace_test_support PUBLIC headrace_objects GTest::gtest)
if(HEADRACE_HAS_CUDA)
  target_compile_definitions(headrace_test_support PUBLIC HEADRACE_HAS_CUDA)
  target_compile_options(headrace_test_support PUBLIC -idirafter${HEADRACE_CUDA_INCLUDE})
endif()

file(GLOB test_sources CONFIGURE_DEPENDS base/*_test.cpp os/*_test.cpp codec/*_test.cpp codec/fuzz/*.cpp gpu/*_test.cpp staging/*_test.cpp peer/*_test.cpp io/*_test.cpp)
add_executable(headrace-tests ${test_sources})
target_link_libraries(headrace-tests PRIVATE headrace_objects headrace_test_support GTest::gmock_main rapidcheck
                                             fmt::fmt-header-only)
headrace_precompile(headrace-tests <gmock/gmock.h>)
gtest_discover_tests(headrace-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

add_executable(headrace-race tools/race.cpp)
target_link_libraries(headrace-race PRIVATE Threads::Threads)

set(parts compat rdma cuobject s3 serve doctor watch tensors kv python)
if(HEADRACE_PROGRAMS)
  list(APPEND parts bench cli)
endif()
if(HEADRACE_SANITIZE STREQUAL thread)
  list(REMOVE_ITEM parts doctor) # cli.fleets runs its threads.
  add_test(NAME tools.race COMMAND headrace-race)
  set_tests_properties(tools.race PROPERTIES ENVIRONMENT TSAN_OPTIONS=symbolize=0
                                             PASS_REGULAR_EXPRESSION "ThreadSanitizer: data race")
elseif(NOT HEADRACE_SANITIZE)
  # The sanitizers refuse RTLD_DEEPBIND, cannot be loaded into other people's programs, and hide the heap from the soak.
  list(APPEND parts peer lab tools)
  if(HEADRACE_PROGRAMS)
    list(APPEND parts clients docs package soak vllm)
  endif()
endif()
foreach(part ${parts})
  add_subdirectory(${part})
endforeach()
