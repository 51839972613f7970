include(toolkit.cmake)
target_link_libraries(deltafin_compute PRIVATE deltafin_cuda)

if(NOT "$ENV{CUDAHOSTCXX}" STREQUAL "")
  set(CMAKE_CUDA_HOST_COMPILER $ENV{CUDAHOSTCXX})
elseif(NOT CMAKE_CUDA_HOST_COMPILER)
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
endif()
deltafin_choose_nvcc(chosen_nvcc reason)
if(chosen_nvcc STREQUAL "")
  deltafin_report_left_out(CUDA "${reason}")
  add_library(deltafin_cuda STATIC absent/driver.cc)
  target_link_libraries(deltafin_cuda PUBLIC deltafin_compute)
  return()
endif()

deltafin_adopt_nvcc(${chosen_nvcc} release)
set(CMAKE_CUDA_COMPILER ${chosen_nvcc})
if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  deltafin_choose_architectures(${chosen_nvcc} CMAKE_CUDA_ARCHITECTURES)
endif()
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)

list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "(.*)-real" "sm_\\1" OUTPUT_VARIABLE code)
list(TRANSFORM code REPLACE "(.*)-virtual" "compute_\\1 PTX")
list(JOIN code ", " code)
deltafin_report_built("NVIDIA GPUs (${code}) with CUDA ${release} from ${chosen_nvcc}")

# Static, so that the program also starts where there is no driver.
add_library(deltafin_cuda_runtime INTERFACE)
target_link_libraries(deltafin_cuda_runtime INTERFACE CUDA::cudart_static)

set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
set(CMAKE_CUDA_EXTENSIONS OFF)
if(CMAKE_VERSION VERSION_LESS 3.25.2) # It does not know that nvcc has C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
endif()

file(GLOB texts CONFIGURE_DEPENDS ../kernels/*.comp)
set(templates "")
foreach(text ${texts})
  cmake_path(GET text STEM name)
  string(APPEND templates "template <uint kVariant0, uint kVariant1>\nstruct ${name} {\n"
                          "#include \"compute/gpu/kernels/${name}.comp\"\n};\n")
endforeach()
file(CONFIGURE OUTPUT kernel_texts.inc CONTENT "${templates}")

add_library(deltafin_cuda_kernels OBJECT kernels.cu)
deltafin_compile_alone(kernels.cu)
target_include_directories(deltafin_cuda_kernels PRIVATE ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_BINARY_DIR})
# Warning 128 is for unreachable code, which each variant of a text has.
target_compile_options(deltafin_cuda_kernels PRIVATE --ftz=true --fmad=false --diag-suppress=128
                                                     -Xcompiler=-Wall)
if(DELTAFIN_WERROR)
  target_compile_options(deltafin_cuda_kernels PRIVATE --Werror=all-warnings -Xcompiler=-Werror)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(deltafin_cuda STATIC ${sources} $<TARGET_OBJECTS:deltafin_cuda_kernels>)
target_link_libraries(deltafin_cuda PUBLIC deltafin_compute PRIVATE deltafin_cuda_runtime)
