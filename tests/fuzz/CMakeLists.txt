option(DELTAFIN_FUZZ "Link the fuzz targets with libFuzzer, as the preset `fuzz` does" OFF)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "(_test|/fuzzer)\\.cc$")
add_library(deltafin_fuzz_targets OBJECT ${sources})
target_compile_options(deltafin_fuzz_targets PRIVATE ${test_optimisation})
target_link_libraries(deltafin_fuzz_targets
                      PUBLIC deltafin_open deltafin_image deltafin_text deltafin_test_support
                      PRIVATE nlohmann_json::nlohmann_json)

if(DELTAFIN_FUZZ)
  # The higher layers would bring in the kernels, which take longest to compile and parse nothing.
  file(GLOB_RECURSE parsers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/api/*.cc)
  list(FILTER parsers EXCLUDE REGEX "/batch_run\\.cc$")
  foreach(name engine/images/image_intake engine/prefix_cache/prefix_file engine/requests
               engine/sampling/logits_processor weights/experts/heat_file)
    list(APPEND parsers ${PROJECT_SOURCE_DIR}/src/${name}.cc)
  endforeach()
  add_executable(fuzzer fuzzer.cc ${parsers})
  set_target_properties(fuzzer PROPERTIES UNITY_BUILD OFF) # Its sources come from several folders.
  target_link_libraries(fuzzer PRIVATE deltafin_fuzz_targets nlohmann_json::nlohmann_json)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
else()
  deltafin_tests(fuzz USES fuzz_targets api weights)
  add_library(fuzzer OBJECT fuzzer.cc) # Only compiled, so that it is kept in step.
  target_link_libraries(fuzzer PRIVATE deltafin_fuzz_targets)
endif()
