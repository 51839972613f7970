# What every GPU host runs, beside the suites of the CPU.
deltafin_suites(gpu USES test_twins)
target_sources(deltafin_gpu_suites PRIVATE card.cc)

# The Python modules that a stand-in's program_test.py imports.
set(program_test_path ${PROJECT_SOURCE_DIR}/tests/cli:${CMAKE_CURRENT_SOURCE_DIR} CACHE INTERNAL "")

# The executable <host>_tests, from the sources of the current folder and every suite.
function(deltafin_gpu_tests host)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_executable(${host}_tests ${sources})
  set_target_properties(${host}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  target_compile_options(${host}_tests PRIVATE ${test_optimisation})
  target_link_libraries(${host}_tests PRIVATE deltafin_${host} ${ARGN} deltafin_gpu_suites
                        deltafin_compute_suites deltafin_model_suites deltafin_cluster_suites
                        deltafin_engine_suites)
endfunction()
