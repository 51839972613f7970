if(NOT TARGET deltafin_cuda_runtime)
  return()
endif()

add_subdirectory(errors)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(cuda_tests ${sources})
set_target_properties(cuda_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_compile_options(cuda_tests PRIVATE ${test_optimisation})
target_link_libraries(cuda_tests PRIVATE deltafin_cuda deltafin_cuda_runtime deltafin_gpu_suites
                      deltafin_compute_suites deltafin_model_suites deltafin_cluster_suites
                      deltafin_engine_suites)

# One process runs them all, since starting CUDA takes longer than most of the tests.
execute_process(COMMAND nvidia-smi --list-gpus OUTPUT_VARIABLE gpus ERROR_QUIET)
if(gpus MATCHES "GPU 0")
  add_test(NAME cuda_tests COMMAND cuda_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(cuda_tests PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900)
endif()
