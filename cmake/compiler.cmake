set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(test_optimisation $<$<CONFIG:Release>:-O1>) # Test bodies are slow to optimise.

# Most of the time goes to the libraries' templates, which sources compiled together instantiate once.
set(CMAKE_UNITY_BUILD ${DELTAFIN_UNITY})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CCACHE})
  if(DELTAFIN_QUICK) # ccache takes precompiled headers only on these terms.
    list(PREPEND CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_DEPEND=1
         CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_ctime,include_file_mtime)
    add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,Clang,AppleClang>:SHELL:-Xclang -fno-pch-timestamp>")
  endif()
endif()

# A compiler that fuses multiplies and adds as it pleases would give a row different bits in
# different copies of one loop.
set(cxx_flags -ffp-contract=off -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  list(APPEND cxx_flags -Wno-restrict) # GCC 12 reports it inside std::string.
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND DELTAFIN_UNITY)
  list(APPEND cxx_flags -Wno-subobject-linkage) # It takes an included source for a header.
endif()
list(APPEND cxx_flags -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=) # Messages hold no path of the checkout.
if(DELTAFIN_WERROR)
  list(APPEND cxx_flags -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${cxx_flags}>")
