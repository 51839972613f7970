# Finds a CUDA toolkit that works, anew at every configuration.

# Sets `result` to the user's choice of nvcc, or else to every one that can be found.
function(deltafin_list_nvccs result)
  if(CMAKE_CUDA_COMPILER)
    set(nvccs ${CMAKE_CUDA_COMPILER})
  elseif(NOT "$ENV{CUDACXX}" STREQUAL "")
    set(nvccs $ENV{CUDACXX})
  else()
    cmake_path(CONVERT "$ENV{PATH}" TO_CMAKE_PATH_LIST path)
    foreach(folder ${CUDAToolkit_ROOT} $ENV{CUDA_PATH} $ENV{CUDA_HOME} ${path} /usr/local/cuda
                   /opt/cuda /usr ${deltafin_last_nvcc_folder})
      unset(nvcc)
      find_program(nvcc nvcc PATHS ${folder} PATH_SUFFIXES bin NO_DEFAULT_PATH NO_CACHE)
      if(nvcc)
        list(APPEND nvccs ${nvcc})
      endif()
    endforeach()
    list(REMOVE_DUPLICATES nvccs)
  endif()
  set(${result} "${nvccs}" PARENT_SCOPE)
endfunction()

# Sets `result` to an nvcc that can build the kernels, or else `reason` to why there is none. It asks
# nvcc directly, since enable_language() would end the configuration instead of failing softly.
function(deltafin_choose_nvcc result reason)
  set(${result} "" PARENT_SCOPE)
  if(NOT DELTAFIN_CUDA)
    set(${reason} "DELTAFIN_CUDA is off." PARENT_SCOPE)
    return()
  endif()
  deltafin_list_nvccs(nvccs)
  if(nvccs STREQUAL "" AND APPLE)
    set(${reason} "macOS has none." PARENT_SCOPE)
    return()
  elseif(nvccs STREQUAL "")
    set(${reason} "no nvcc was found. To use it on an NVIDIA GPU, install CUDA 12 or later and build again."
        PARENT_SCOPE)
    return()
  endif()

  set(probe ${CMAKE_CURRENT_BINARY_DIR}/probe.cu)
  file(WRITE ${probe} "#include <algorithm>\n#include <functional>\n#include <memory>\n"
                      "#include <span>\n__global__ void Probe() {}\n")
  set(refusals "")
  foreach(nvcc ${nvccs})
    execute_process(COMMAND ${nvcc} -ccbin ${CMAKE_CUDA_HOST_COMPILER} -std=c++20 -arch=sm_90
                            -c ${probe} -o ${probe}.o
                    RESULT_VARIABLE failure OUTPUT_VARIABLE output ERROR_VARIABLE output)
    if(failure EQUAL 0)
      set(${result} ${nvcc} PARENT_SCOPE)
      return()
    endif()
    string(REGEX MATCH "(error|fatal)[^\n]*" complaint "${output}")
    if(complaint STREQUAL "")
      string(STRIP "${output}\n${failure}" complaint)
    endif()
    string(APPEND refusals "  ${nvcc}: ${complaint}\n")
  endforeach()
  string(CONCAT text "nvcc cannot compile C++20 with ${CMAKE_CUDA_HOST_COMPILER}.\n${refusals}"
                     "Install CUDA 12 or later, or name a compiler that it supports, as in\n"
                     "  DELTAFIN_CMAKE_ARGS=-DCMAKE_CUDA_HOST_COMPILER=g++-12 scripts/build\n")
  set(${reason} "${text}" PARENT_SCOPE)
endfunction()

# Sets `result` to the release of that nvcc. CMake examines a compiler and finds its libraries only
# once, so it is made to forget both when the toolkit or the host compiler has changed.
function(deltafin_adopt_nvcc nvcc result)
  execute_process(COMMAND ${nvcc} --version OUTPUT_VARIABLE version)
  string(REGEX MATCH "release ([0-9.]+)" ignored "${version}")
  set(${result} "${CMAKE_MATCH_1}" PARENT_SCOPE)
  set(toolkit "${nvcc} ${CMAKE_MATCH_1} ${CMAKE_CUDA_HOST_COMPILER}")
  if(toolkit STREQUAL "${deltafin_last_toolkit}")
    return()
  endif()
  file(REMOVE ${CMAKE_PLATFORM_INFO_DIR}/CMakeCUDACompiler.cmake)
  get_cmake_property(found CACHE_VARIABLES)
  list(FILTER found INCLUDE REGEX "^CUDA(Toolkit)?_")
  list(REMOVE_ITEM found CUDAToolkit_ROOT)
  foreach(name ${found})
    unset(${name} CACHE)
  endforeach()
  cmake_path(GET nvcc PARENT_PATH folder)
  set(deltafin_last_toolkit "${toolkit}" CACHE INTERNAL "")
  set(deltafin_last_nvcc_folder "${folder}" CACHE INTERNAL "For a shell that lacks it on its path")
endfunction()

# Sets `result` to native code for each family of GPUs that nvcc knows, and PTX for the rest. Code
# for X.0 runs on every X.y. PTX alone would not do: a driver older than the toolkit refuses it.
function(deltafin_choose_architectures nvcc result)
  set(families 80 90 100 120)
  cmake_host_system_information(RESULT processor QUERY OS_PLATFORM)
  if(processor STREQUAL aarch64)
    list(APPEND families 110 121) # Jetson Thor and DGX Spark.
  endif()
  execute_process(COMMAND ${nvcc} --list-gpu-code OUTPUT_VARIABLE known)
  foreach(family ${families})
    if(known MATCHES "sm_${family}\n")
      list(APPEND architectures ${family}-real)
    endif()
  endforeach()
  set(${result} ${architectures} 90-virtual PARENT_SCOPE)
endfunction()
