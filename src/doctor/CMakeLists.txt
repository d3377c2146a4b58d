# headrace doctor: collects facts, judges them and shows the result. It sees only libheadrace's public API.

find_package(nlohmann_json 3.9 REQUIRED)
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
find_package(prometheus-cpp REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(headrace_doctor STATIC ${sources})
target_link_libraries(headrace_doctor PUBLIC headrace::headrace headrace_common fmt::fmt
                                      PRIVATE headrace_config nlohmann_json::nlohmann_json OpenSSL::Crypto
                                              prometheus-cpp::core ${CMAKE_DL_LIBS})
headrace_precompile(headrace_doctor <fmt/format.h>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_compile_options(headrace_doctor PRIVATE $<$<CONFIG:Debug>:-Og>) # It builds as fast, and its tests take half as long.
endif()

# Masking lets through the words that the product itself spells: the doctor's, and those of the errors that it quotes.
file(GLOB_RECURSE spellers CONFIGURE_DEPENDS *pp ../base/*pp ../config/*pp ../gpu/*pp ../os/*pp ../peer/*pp
     ../cli/commands/doctor.cpp ../cli/doctor*pp)
set(gather_words ${PROJECT_SOURCE_DIR}/cmake/GatherWords.cmake)
set(words ${CMAKE_CURRENT_BINARY_DIR}/words_in_source.cpp)
add_custom_command(OUTPUT ${words} DEPENDS ${spellers} ${gather_words} VERBATIM
                   COMMAND ${CMAKE_COMMAND} "-DSOURCES=${spellers}" -DOUTPUT=${words} -P ${gather_words})
set_source_files_properties(${words} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_sources(headrace_doctor PRIVATE ${words})

# Not through pkg-config: Debian's libnvme.pc needs json-c's headers, which its package does not bring.
foreach(name mnl nvme re2 yaml-cpp)
  find_library(HEADRACE_LIBRARY_${name} ${name} REQUIRED)
  target_link_libraries(headrace_doctor PRIVATE ${HEADRACE_LIBRARY_${name}})
endforeach()
