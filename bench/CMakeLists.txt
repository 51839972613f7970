set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_executable(prefetch prefetch.cc)
target_link_libraries(prefetch PRIVATE deltafin_model)

if(TARGET deltafin_cuda_runtime)
  add_executable(cuda_kernels cuda_kernels.cc)
  target_link_libraries(cuda_kernels PRIVATE deltafin_cuda deltafin_cuda_runtime)
endif()
