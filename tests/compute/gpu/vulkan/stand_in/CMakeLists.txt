# The tests put this folder of the build on the library path.
add_library(vulkan_stand_in MODULE loader.cc)
set_target_properties(vulkan_stand_in PROPERTIES OUTPUT_NAME vulkan SUFFIX .so.1)
target_compile_definitions(vulkan_stand_in PRIVATE DELTAFIN_REAL_LOADER="${VULKAN_LOADER}")
target_link_libraries(vulkan_stand_in PRIVATE deltafin_vulkan_headers ${CMAKE_DL_LIBS})

add_executable(vulkan_stand_in_tests stand_in_test.cc)
set_target_properties(vulkan_stand_in_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_compile_options(vulkan_stand_in_tests PRIVATE ${test_optimisation})
target_link_libraries(vulkan_stand_in_tests PRIVATE deltafin_vulkan deltafin_vulkan_headers
                      deltafin_test_support GTest::gtest_main)
add_dependencies(vulkan_stand_in_tests vulkan_stand_in)

set(with_stand_in env LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR})
deltafin_software_gpu_test(stand_in ${with_stand_in} $<TARGET_FILE:vulkan_stand_in_tests>)

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
deltafin_software_gpu_test(program ${with_stand_in} DELTAFIN=$<TARGET_FILE:deltafin>
                           PYTHONPATH=${program_test_path}:${CMAKE_CURRENT_SOURCE_DIR}
                           ${Python3_EXECUTABLE} -B -m unittest -v program_test)
