cmake_minimum_required(VERSION 3.22)
if(POLICY CMP0156)
  cmake_policy(SET CMP0156 NEW) # Apple's linker warns of a library that is named twice.
endif()
project(deltafin VERSION 0.1.0 LANGUAGES CXX)

option(DELTAFIN_CUDA "Build the CUDA back end when a toolkit is found" ON)
option(DELTAFIN_MPI "Build the link between hosts when Open MPI is found" ON)
option(DELTAFIN_QUICK "Compile quickly, as the dev and sanitizer presets do" OFF)
option(DELTAFIN_TESTS "Build the tests" OFF)
option(DELTAFIN_UNITY "Compile each folder's sources together, which is faster from nothing" ON)
option(DELTAFIN_VULKAN "Build the Vulkan back end when its headers and glslang are found" ON)
option(DELTAFIN_WERROR "Treat warnings as errors" OFF)

set(CMAKE_FIND_FRAMEWORK LAST) # Mono's, on some Macs, has old headers of the image libraries.

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/devices.cmake)
include(cmake/layers.cmake)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

if(DELTAFIN_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  include(GoogleTest)
endif()

# Each layer may use only those before it.
set(layers base tensor io format store open image hub compute weights cluster model runtime plan text
           draft engine api server install measure cli)
foreach(layer ${layers})
  add_subdirectory(src/${layer})
endforeach()
include(cmake/install.cmake)

if(DELTAFIN_TESTS)
  foreach(folder support tools ${layers} fuzz)
    if(EXISTS ${PROJECT_SOURCE_DIR}/tests/${folder}/CMakeLists.txt)
      add_subdirectory(tests/${folder})
    endif()
  endforeach()
  add_subdirectory(bench)
endif()
if(DELTAFIN_QUICK)
  include(cmake/quick.cmake)
endif()
