# Shortens a unity build that nobody will repeat, as in CI. It takes more memory, and ccache cannot keep its objects.

# Each target is one file, so a precompiled header pays only if many share it.
set(standard_headers <algorithm> <array> <atomic> <bit> <charconv> <chrono> <condition_variable> <deque> <filesystem>
                     <functional> <map> <memory> <mutex> <optional> <set> <span> <string> <thread> <unordered_map>
                     <variant> <vector>)
file(CONFIGURE OUTPUT empty.cpp CONTENT "")

# headrace_share_headers(NAME HEADERS header... TARGETS target...): makes the target NAME, which precompiles the headers
# for those of the targets that this build has. Their flags must agree with its own.
function(headrace_share_headers name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;TARGETS")
  add_library(${name} OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
  target_precompile_headers(${name} PRIVATE ${arg_HEADERS})
  foreach(target ${arg_TARGETS})
    if(TARGET ${target})
      target_precompile_headers(${target} REUSE_FROM ${name})
      target_compile_options(${target} PRIVATE -fPIC) # Where a program would have -fPIE.
    endif()
  endforeach()
endfunction()

headrace_share_headers(headrace_standard_headers HEADERS ${standard_headers} TARGETS
  headrace_objects headrace_config headrace_rdma_objects headrace_s3_objects headrace_serve
  headrace_cufile_objects headrace_cuobject_common headrace_cuobjclient_objects headrace_cuobjserver_objects
  headrace_tensors_objects headrace_kv_objects headrace_watch headrace_cli
  headrace_bench headrace_bench_native headrace_bench_s3 headrace_bench_work headrace_bench_worker
  headrace_verbs_stubs headrace-s3-resolve headrace-soak)

find_package(GTest REQUIRED)
headrace_share_headers(headrace_test_headers HEADERS ${standard_headers} <random> <gmock/gmock.h> TARGETS
  headrace_test_support headrace-tests headrace-rdma-tests headrace-s3-tests headrace-serve-tests headrace-cufile-tests
  headrace-cuobject-tests headrace-tensors-tests headrace-kv-tests headrace-watch-tests headrace-bench-tests
  headrace_doctor_support headrace-doctor-tests headrace-doctor-fabric-tests headrace-doctor-load-tests)
target_link_libraries(headrace_test_headers PRIVATE GTest::gmock)
