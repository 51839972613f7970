add_library(deltafin_metal_stand_in STATIC commands.cc device.cc foundation.cc memory.cc runtime.cc)
target_compile_options(deltafin_metal_stand_in PRIVATE ${test_optimisation})
target_link_libraries(deltafin_metal_stand_in PUBLIC deltafin_metal_shaders)

add_executable(metal_stand_in_tests allocator_test.cc faults_test.cc rules_test.cc)
set_target_properties(metal_stand_in_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_compile_options(metal_stand_in_tests PRIVATE ${test_optimisation})
target_link_libraries(metal_stand_in_tests PRIVATE deltafin_metal_host deltafin_metal_stand_in
                      deltafin_test_support GTest::gtest_main)
deltafin_metal_test(stand_in $<TARGET_FILE:metal_stand_in_tests>)

# The whole program, as on a Mac.
add_executable(deltafin_on_stand_in $<TARGET_OBJECTS:deltafin>)
set_target_properties(deltafin_on_stand_in PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
get_target_property(libraries deltafin LINK_LIBRARIES)
list(FILTER libraries EXCLUDE REGEX ::) # Those have only headers.
target_link_libraries(deltafin_on_stand_in PRIVATE deltafin_metal_host deltafin_metal_stand_in ${libraries})

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
deltafin_metal_test(program env DELTAFIN=$<TARGET_FILE:deltafin_on_stand_in>
                    PYTHONPATH=${program_test_path}:${CMAKE_CURRENT_SOURCE_DIR}
                    ${Python3_EXECUTABLE} -B -m unittest -v program_test)
