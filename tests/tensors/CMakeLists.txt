file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(headrace-tensors-tests ${sources} fuzz/safetensors.cpp ../s3/fake_store.cpp)
target_link_libraries(headrace-tensors-tests PRIVATE headrace_tensors_objects headrace_s3_objects headrace_rdma_objects
                                                     headrace_objects headrace_test_support GTest::gtest_main)
target_compile_definitions(headrace-tensors-tests PRIVATE HEADRACE_TENSORS_GOLDEN="${CMAKE_CURRENT_SOURCE_DIR}/golden")
gtest_discover_tests(headrace-tensors-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
