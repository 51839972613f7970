# Sets `reason` to why CUDA cannot be built, or to nothing if it can. It asks nvcc directly, since
# enable_language() would end the configuration instead of failing softly.
function(deltafin_why_no_cuda reason)
  if(NOT DELTAFIN_CUDA)
    set(${reason} "DELTAFIN_CUDA is off" PARENT_SCOPE)
    return()
  endif()

  if(NOT CMAKE_CUDA_COMPILER AND DEFINED ENV{CUDACXX})
    set(CMAKE_CUDA_COMPILER $ENV{CUDACXX} CACHE FILEPATH "The CUDA compiler")
  endif()
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ${CUDAToolkit_ROOT} ENV CUDA_PATH ENV CUDA_HOME
               PATHS /usr/local/cuda /opt/cuda PATH_SUFFIXES bin)
  if(NOT CMAKE_CUDA_COMPILER)
    set(${reason} "no nvcc was found" PARENT_SCOPE)
    return()
  endif()

  set(probe ${CMAKE_CURRENT_BINARY_DIR}/probe.cu)
  file(WRITE ${probe} "#include <algorithm>\n#include <functional>\n#include <memory>\n"
                      "#include <span>\n__global__ void Probe() {}\n")
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} -ccbin ${CMAKE_CUDA_HOST_COMPILER} -std=c++20
                          -arch=sm_90 -c ${probe} -o ${probe}.o
                  RESULT_VARIABLE failure OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(NOT failure EQUAL 0)
    string(CONCAT text "${CMAKE_CUDA_COMPILER} cannot compile C++20 with "
                       "${CMAKE_CUDA_HOST_COMPILER}. Install CUDA 12 or later, or set "
                       "CMAKE_CUDA_HOST_COMPILER to a compiler that it supports.\n${output}")
    set(${reason} "${text}" PARENT_SCOPE)
    return()
  endif()
  set(${reason} "" PARENT_SCOPE)
endfunction()
