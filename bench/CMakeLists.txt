set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_executable(store_rates store_rates.cc)
target_link_libraries(store_rates PRIVATE deltafin_install)

add_executable(vision_tower vision_tower.cc)
target_link_libraries(vision_tower PRIVATE deltafin_measure)

if(TARGET deltafin_cuda_runtime)
  add_executable(gpu_kernels gpu_kernels.cc)
  target_link_libraries(gpu_kernels PRIVATE deltafin_measure deltafin_cuda deltafin_cuda_runtime)
endif()

set(DELTAFIN_GGML "" CACHE PATH "Where ik_llama.cpp's ggml is installed, for bench/against_ggml.cc")
if(DELTAFIN_GGML)
  find_library(ggml_library ggml PATHS ${DELTAFIN_GGML}/lib NO_DEFAULT_PATH NO_CACHE REQUIRED)
  add_executable(against_ggml against_ggml.cc)
  target_include_directories(against_ggml SYSTEM PRIVATE ${DELTAFIN_GGML}/include)
  target_link_libraries(against_ggml PRIVATE deltafin_measure ${ggml_library})
endif()
