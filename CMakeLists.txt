cmake_minimum_required(VERSION 3.22)
project(deltafin VERSION 0.1.0 LANGUAGES CXX)

option(DELTAFIN_CUDA "Build the CUDA back end when a toolkit is found" ON)
option(DELTAFIN_MPI "Build the link between hosts when Open MPI is found" ON)
option(DELTAFIN_QUICK "Compile quickly with Clang, as the sanitizers' presets do" OFF)
option(DELTAFIN_TESTS "Build the tests" OFF)
option(DELTAFIN_UNITY "Compile each folder's sources together, which is faster from nothing" ON)
option(DELTAFIN_WERROR "Treat warnings as errors" OFF)

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/layers.cmake)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

if(DELTAFIN_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  include(GoogleTest)
endif()

# Each layer may use only those before it.
foreach(layer base io format image hub compute weights cluster model plan text draft engine api server install measure cli)
  deltafin_add_folder(src/${layer})
endforeach()
include(cmake/install.cmake)

if(DELTAFIN_TESTS)
  foreach(folder support tools base io format image hub compute weights model cluster plan text draft engine install measure cli fuzz cuda)
    deltafin_add_folder(tests/${folder})
  endforeach()
  deltafin_add_folder(bench)
endif()
if(DELTAFIN_QUICK)
  include(cmake/quick.cmake)
endif()
