# Sets HEADRACE_HAS_CUDA. The toolkit gives us cuda.h and nvcc; nothing links against it, since the driver is loaded
# at run time.

set(HEADRACE_HAS_CUDA OFF)
if(HEADRACE_GPU)
  find_program(HEADRACE_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
endif()
if(HEADRACE_GPU AND HEADRACE_NVCC)
  file(REAL_PATH ${HEADRACE_NVCC} nvcc_file)
  cmake_path(GET nvcc_file PARENT_PATH nvcc_folder)
  find_path(HEADRACE_CUDA_INCLUDE cuda.h HINTS ${nvcc_folder}/../include)
  execute_process(COMMAND ${HEADRACE_NVCC} --version OUTPUT_VARIABLE nvcc_banner)
  string(REGEX MATCH "release ([0-9]+\\.[0-9]+)" _ "${nvcc_banner}")
  set(nvcc_version ${CMAKE_MATCH_1})
  if(HEADRACE_CUDA_INCLUDE AND nvcc_version VERSION_GREATER_EQUAL 12.0)
    set(HEADRACE_HAS_CUDA ON)
  endif()
endif()

if(HEADRACE_HAS_CUDA)
  message(STATUS "GPU support: built with CUDA ${nvcc_version}")
elseif(HEADRACE_GPU)
  message(STATUS "GPU support: left out, since no CUDA toolkit 12 or newer was found. Host memory works.")
else()
  message(STATUS "GPU support: left out, since HEADRACE_GPU is off. Host memory works.")
endif()

# Compiles the CUDA file SOURCE twice, into the folder that the C++ file USER gets as HEADRACE_KERNEL_FOLDER. NAME.fatbin holds
# machine code for each GPU family that nvcc knows. NAME.ptx is for later GPUs, and for drivers older than the toolkit.
function(headrace_add_fatbin source user)
  execute_process(COMMAND ${HEADRACE_NVCC} --list-gpu-arch OUTPUT_VARIABLE known)
  set(families 70 75 80 90 100 120)
  if(HEADRACE_SANITIZE)
    set(families 90) # The sanitizers see only the host's code, and other GPUs take the PTX.
  endif()
  set(targets)
  foreach(arch ${families})
    if(known MATCHES "compute_${arch}\n")
      list(APPEND targets -gencode=arch=compute_${arch},code=sm_${arch})
    endif()
  endforeach()
  cmake_path(GET source STEM name)
  set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/${name}.fatbin)
  set(ptx ${CMAKE_CURRENT_BINARY_DIR}/${name}.ptx)
  set(nvcc ${HEADRACE_NVCC} -std=c++17 -O3 --Werror all-warnings -Wno-deprecated-gpu-targets -allow-unsupported-compiler
           --expt-relaxed-constexpr -I${PROJECT_SOURCE_DIR}/src)
  add_custom_command(
    OUTPUT ${fatbin} ${ptx}
    COMMAND ${nvcc} --fatbin -lineinfo ${targets} -MD -MF ${fatbin}.d -o ${fatbin} ${CMAKE_CURRENT_SOURCE_DIR}/${source}
    COMMAND ${nvcc} --ptx -arch=compute_75 -o ${ptx} ${CMAKE_CURRENT_SOURCE_DIR}/${source}
    COMMAND ${CMAKE_COMMAND} -DPTX=${ptx} -P ${PROJECT_SOURCE_DIR}/cmake/PortablePtx.cmake
    COMMAND ${HEADRACE_NVCC} --cubin -arch=sm_75 -Wno-deprecated-gpu-targets -o ${ptx}.checked ${ptx}
    DEPENDS ${source}
    DEPFILE ${fatbin}.d
    COMMENT "Building GPU kernels ${name}.fatbin"
    VERBATIM)
  # A compiler cache cannot see that the object depends on the fatbin, but declines any source that uses .incbin.
  set_property(SOURCE ${user} APPEND PROPERTY OBJECT_DEPENDS ${fatbin})
  set_property(SOURCE ${user} PROPERTY COMPILE_DEFINITIONS HEADRACE_KERNEL_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
endfunction()
