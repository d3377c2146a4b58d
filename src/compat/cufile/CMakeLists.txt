# libcufile.so.0, the cuFile drop-in. It sees only libheadrace's public API. Its objects are a target of their own, so
# that tests can run them on an engine of their choosing.

find_package(nlohmann_json 3.9 REQUIRED)
# Not spdlog's own targets: even the header-only one links fmt's shared library.
find_path(SPDLOG_INCLUDE spdlog/logger.h REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(headrace_cufile_objects OBJECT ${sources})
target_include_directories(headrace_cufile_objects PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src
                                                   PRIVATE ${SPDLOG_INCLUDE})
target_link_libraries(headrace_cufile_objects PRIVATE nlohmann_json::nlohmann_json fmt::fmt-header-only
                                              PUBLIC headrace_config Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(headrace_cufile_objects PRIVATE SPDLOG_FMT_EXTERNAL=1 SPDLOG_NO_TLS SPDLOG_PREVENT_CHILD_FD)
if(HEADRACE_HAS_CUDA)
  target_compile_options(headrace_cufile_objects PUBLIC -idirafter${HEADRACE_CUDA_INCLUDE})
endif()

add_library(headrace_cufile SHARED)
target_link_libraries(headrace_cufile PRIVATE headrace_cufile_objects headrace)
target_include_directories(headrace_cufile INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include/cufile>)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/libcufile.map)
# nodelete: queued stream operations call back into it after a dlclose.
target_link_options(headrace_cufile PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
set_target_properties(headrace_cufile PROPERTIES OUTPUT_NAME cufile SOVERSION 0 LINK_DEPENDS ${exports})
