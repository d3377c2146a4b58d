# The doctor's tests. Those on published outputs skip where $HEADRACE_TEST_SAMPLES names no folder.

add_library(headrace_doctor_support OBJECT support.cpp)
target_include_directories(headrace_doctor_support PUBLIC ..)
target_link_libraries(headrace_doctor_support PUBLIC headrace_doctor GTest::gmock_main)
target_compile_definitions(headrace_doctor_support PUBLIC HEADRACE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

function(headrace_add_doctor_tests target)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_executable(${target} ${sources})
  target_link_libraries(${target} PRIVATE headrace_doctor_support)
  headrace_precompile(${target} <gmock/gmock.h>)
  add_test(NAME ${target} COMMAND ${target})
endfunction()

headrace_add_doctor_tests(headrace-doctor-tests *_test.cpp fuzz/*.cpp)
if(HEADRACE_SANITIZE)
  # These judge the verdicts on thousands of variants of texts that other tests parse too, and would take minutes.
  set_tests_properties(headrace-doctor-tests PROPERTIES ENVIRONMENT
                       "GTEST_FILTER=-*.NoPlantedNameComesOut*:*.HarmAndMaskingChangeNothing:*.AForeignLine*")
endif()
headrace_add_doctor_tests(headrace-doctor-fabric-tests fabric/*.cpp)
headrace_add_doctor_tests(headrace-doctor-load-tests load/*.cpp)

if(HEADRACE_SANITIZE MATCHES fuzzer)
  add_executable(headrace-doctor-fuzz fuzz/from.cpp)
  target_link_libraries(headrace-doctor-fuzz PRIVATE headrace_doctor -fsanitize=fuzzer)
endif()
