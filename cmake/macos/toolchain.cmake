# Builds for Apple silicon on Linux, with what scripts/macos-sdk has gathered. A Mac does not use it.

cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../build-targets/macos)

set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_VERSION 24) # That of macOS 15's kernel.
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_OSX_DEPLOYMENT_TARGET 15.0 CACHE STRING "")
set(CMAKE_OSX_SYSROOT ${root}/sdk CACHE PATH "")

set(CMAKE_CXX_COMPILER ${root}/clang++)
set(CMAKE_AR llvm-ar-22 CACHE FILEPATH "")
set(CMAKE_RANLIB llvm-ranlib-22 CACHE FILEPATH "")
set(CMAKE_INSTALL_NAME_TOOL llvm-install-name-tool-22 CACHE FILEPATH "")
set(CMAKE_EXE_LINKER_FLAGS_INIT "--ld-path=/usr/bin/ld64.lld-22 -Wl,-fatal_warnings")

set(CMAKE_FIND_ROOT_PATH ${root}/sdk ${root}/osx-arm64 ${root}/linux-64)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(ENV{PKG_CONFIG_LIBDIR} ${root}/osx-arm64/lib/pkgconfig)

# The build does not search for Open MPI when it cross-compiles.
set(OpenMpi_FOUND ON)
set(OpenMpi_INCLUDE_DIRS ${root}/linux-64/include)
