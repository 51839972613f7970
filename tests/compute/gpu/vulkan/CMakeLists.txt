if(NOT TARGET deltafin_vulkan_headers)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(vulkan_tests ${sources})
set_target_properties(vulkan_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_compile_options(vulkan_tests PRIVATE ${test_optimisation})
target_link_libraries(vulkan_tests PRIVATE deltafin_vulkan deltafin_vulkan_headers deltafin_gpu_suites
                      deltafin_compute_suites deltafin_model_suites deltafin_cluster_suites
                      deltafin_engine_suites)
