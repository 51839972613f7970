function(deltafin_add_folder folder)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endfunction()

# The library deltafin_<name>, from the .cc files of the current folder. USES names the layers that
# its headers need, and LIBRARIES what only its sources do.
function(deltafin_layer name)
  cmake_parse_arguments(arg "" "" "USES;LIBRARIES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_library(deltafin_${name} STATIC ${sources})
  target_include_directories(deltafin_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  list(TRANSFORM arg_USES PREPEND deltafin_)
  target_link_libraries(deltafin_${name} PUBLIC ${arg_USES} PRIVATE ${arg_LIBRARIES})
endfunction()

# For sources whose macros must reach no other.
function(deltafin_compile_alone)
  set_source_files_properties(${ARGN} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# The objects deltafin_<name>_suites, from the *_suite.cc files of the current folder. Each program
# that links them brings its own back ends.
function(deltafin_suites name)
  cmake_parse_arguments(arg "" "" "USES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *_suite.cc)
  add_library(deltafin_${name}_suites OBJECT ${sources})
  target_compile_options(deltafin_${name}_suites PRIVATE ${test_optimisation})
  list(TRANSFORM arg_USES PREPEND deltafin_)
  target_link_libraries(deltafin_${name}_suites PUBLIC ${arg_USES})
endfunction()

# The executable <name>_tests, from the *_test.cc files of the current folder.
function(deltafin_tests name)
  cmake_parse_arguments(arg "" "" "USES;LIBRARIES;SOURCES;PROPERTIES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
  add_executable(${name}_tests ${sources} ${arg_SOURCES})
  set_target_properties(${name}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  target_compile_options(${name}_tests PRIVATE ${test_optimisation})
  list(TRANSFORM arg_USES PREPEND deltafin_)
  target_link_libraries(${name}_tests PRIVATE ${arg_USES} ${arg_LIBRARIES} deltafin_test_support
                                              GTest::gtest_main)
  gtest_discover_tests(${name}_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                       WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                       PROPERTIES LABELS ${name} TIMEOUT 900 ${arg_PROPERTIES})
endfunction()
