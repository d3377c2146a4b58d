# The headrace command. It sees only libheadrace's public API.

find_package(CLI11 2 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)

file(GLOB sources CONFIGURE_DEPENDS *.cpp commands/*.cpp tree/*.cpp)
add_executable(headrace_cli ${sources})
set_target_properties(headrace_cli PROPERTIES OUTPUT_NAME headrace)
target_include_directories(headrace_cli PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(headrace_cli PRIVATE headrace::headrace CLI11::CLI11 nlohmann_json::nlohmann_json
                                           headrace_common fmt::fmt OpenSSL::Crypto)
target_link_libraries(headrace_cli PRIVATE headrace_s3 headrace_serve headrace_doctor headrace_bench headrace_watch)
headrace_precompile(headrace_cli <fmt/format.h> <nlohmann/json.hpp>)
# Parsing a dozen arguments gains nothing from an optimiser, and CLI11 keeps one busy for a long time.
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
add_dependencies(headrace_cli headrace_cufile headrace_cuobjclient headrace_cuobjserver)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
target_compile_definitions(headrace_cli PRIVATE HEADRACE_BIN_TO_LIB="${bin_to_lib}")
headrace_set_library_path(headrace_cli $ORIGIN/${bin_to_lib} $ORIGIN/../lib) # Installed, and in the build tree.
install(TARGETS headrace_cli)

if(NOT CMAKE_CROSSCOMPILING)
  set(share ${PROJECT_BINARY_DIR}/share)
  add_custom_command(TARGET headrace_cli POST_BUILD VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:headrace_cli> -DFOLDER=${share}
                             -P ${PROJECT_SOURCE_DIR}/cmake/WriteManual.cmake)
  install(DIRECTORY ${share}/man/ TYPE MAN)
  install(DIRECTORY ${share}/bash-completion ${share}/zsh ${share}/fish TYPE DATA)
endif()
