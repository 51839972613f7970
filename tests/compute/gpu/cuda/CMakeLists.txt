if(NOT TARGET deltafin_cuda_runtime)
  return()
endif()

add_subdirectory(errors)

deltafin_gpu_tests(cuda deltafin_cuda_runtime deltafin_vram_suites)

# One process runs them all, since starting CUDA takes longer than most of the tests.
execute_process(COMMAND nvidia-smi --list-gpus OUTPUT_VARIABLE gpus ERROR_QUIET)
if(gpus MATCHES "GPU 0")
  add_test(NAME cuda_tests COMMAND cuda_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(cuda_tests PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900)
endif()
