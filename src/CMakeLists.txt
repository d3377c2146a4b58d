# libheadrace. Its objects are a target of their own, so that tests can reach what the library hides.

# In the SONAME of libheadrace and libheadrace-s3. Raise it when a program would have to be built again.
set(HEADRACE_ABI 1)
set(HEADRACE_ABI ${HEADRACE_ABI} PARENT_SCOPE)

find_path(LIBURING_INCLUDE liburing.h REQUIRED)
find_library(LIBURING_ARCHIVE liburing.a REQUIRED)
find_path(HIGHWAY_INCLUDE hwy/highway.h REQUIRED)
find_path(ISAL_INCLUDE isa-l/crc.h REQUIRED)
find_library(ISAL_LIBRARY isal REQUIRED)

# Small helpers that share no state between libraries, of which the layers above libheadrace take a copy. Some call
# libheadrace, which not all of their users link, so a unity build keeps those in an object of their own.
file(GLOB standalone base/duration.cpp base/encoding.cpp base/html.cpp base/percent_encoding.cpp base/printable.cpp
                     base/text.cpp base/url.cpp os/deferred_close.cpp os/descriptor_limit.cpp os/fork.cpp
                     os/memory_room.cpp os/mount_table.cpp os/system_files.cpp os/topology.cpp peer/support.cpp)
file(GLOB calling_libheadrace os/file_attributes.cpp os/file_version.cpp os/mapping.cpp os/residency.cpp
                              os/text_file.cpp os/thread.cpp)
set(common_sources ${standalone} ${calling_libheadrace} ${CMAKE_CURRENT_SOURCE_DIR}/os/old_cxx_runtime.cpp)
add_library(headrace_common STATIC ${common_sources})
set_target_properties(headrace_common PROPERTIES UNITY_BUILD_MODE GROUP)
if(NOT HEADRACE_TESTS)
  set_target_properties(headrace_common PROPERTIES UNITY_BUILD OFF) # What is shipped takes only the files that it uses.
endif()
set_source_files_properties(${standalone} PROPERTIES UNITY_GROUP standalone)
set_source_files_properties(${calling_libheadrace} PROPERTIES UNITY_GROUP calling_libheadrace)
target_include_directories(headrace_common PUBLIC ${PROJECT_SOURCE_DIR}/include .
                                                  $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)

file(GLOB sources CONFIGURE_DEPENDS base/*.cpp os/*.cpp codec/*.cpp gpu/*.cpp staging/*.cpp stats/*.cpp peer/*.cpp io/*.cpp)
list(REMOVE_ITEM sources ${common_sources})
add_library(headrace_objects OBJECT ${sources})
target_include_directories(headrace_objects PUBLIC ${PROJECT_SOURCE_DIR}/include . PRIVATE ${LIBURING_INCLUDE} ${HIGHWAY_INCLUDE})
target_link_libraries(headrace_objects PRIVATE fmt::fmt-header-only
                                       PUBLIC headrace_common ${LIBURING_ARCHIVE} Threads::Threads ${CMAKE_DL_LIBS})
headrace_precompile(headrace_objects)
target_compile_definitions(headrace_objects PRIVATE HEADRACE_VERSION="${PROJECT_VERSION}"
                                                    HEADRACE_S3_SONAME="libheadrace-s3.so.${HEADRACE_ABI}"
                                                    HEADRACE_CRC_SONAME="libheadrace-crc.so.${HEADRACE_ABI}")
# Highway with one target is headers alone. Unoptimised, its calls would make the tests some 50 times slower.
set(vector_options -O2 -DHWY_COMPILE_ONLY_STATIC -DHWY_IS_DEBUG_BUILD=0)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  list(APPEND vector_options -mssse3 -mpopcnt)
endif()
set_source_files_properties(codec/tile.cpp PROPERTIES COMPILE_OPTIONS "${vector_options}" SKIP_PRECOMPILE_HEADERS ON)

if(HEADRACE_HAS_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS gpu/cuda/*.cpp)
  target_sources(headrace_objects PRIVATE ${cuda_sources})
  target_compile_options(headrace_objects PRIVATE -idirafter${HEADRACE_CUDA_INCLUDE})
  target_compile_definitions(headrace_objects PRIVATE HEADRACE_HAS_CUDA)
  headrace_add_fatbin(gpu/kernels.cu gpu/cuda/module.cpp)
  headrace_add_fatbin(gpu/codec_kernels.cu gpu/cuda/module.cpp)
endif()

# libheadrace loads it for the first checksum. Nothing links to it.
add_library(headrace_crc MODULE os/isal/entry.cpp)
target_include_directories(headrace_crc PRIVATE ${ISAL_INCLUDE})
target_link_libraries(headrace_crc PRIVATE ${ISAL_LIBRARY})
set_target_properties(headrace_crc PROPERTIES OUTPUT_NAME headrace-crc SUFFIX .so.${HEADRACE_ABI})
headrace_set_library_path(headrace_crc)
add_dependencies(headrace_objects headrace_crc)

add_subdirectory(rdma)

add_library(headrace SHARED)
add_library(headrace::headrace ALIAS headrace)
target_link_libraries(headrace PRIVATE $<BUILD_INTERFACE:headrace_objects> $<BUILD_INTERFACE:headrace_rdma_objects>)
target_include_directories(headrace PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(headrace PUBLIC cxx_std_20)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/libheadrace.map)
# nodelete: the shared engine's threads outlive a dlclose.
target_link_options(headrace PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
set_target_properties(headrace PROPERTIES VERSION ${HEADRACE_ABI}.${PROJECT_VERSION} SOVERSION ${HEADRACE_ABI} LINK_DEPENDS ${exports})
headrace_set_library_path(headrace) # It needs only the C and C++ runtimes.
headrace_use_host_cxx_runtime(headrace)

# A batch of small ranges passes through many small functions in different files, and inlining them shows in its time.
include(CheckIPOSupported)
check_ipo_supported(RESULT has_ipo)
if(has_ipo AND NOT HEADRACE_TESTS)
  set_target_properties(headrace_objects headrace PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
endif()
