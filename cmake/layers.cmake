# The files that match `pattern` in the current folder and below, but not in folders that have a
# CMakeLists.txt of their own.
function(deltafin_glob result pattern)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${pattern})
  file(GLOB_RECURSE lists RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CMakeLists.txt)
  list(REMOVE_ITEM lists CMakeLists.txt)
  foreach(list ${lists})
    cmake_path(GET list PARENT_PATH folder)
    file(GLOB_RECURSE theirs ${folder}/${pattern})
    list(REMOVE_ITEM files ${theirs})
  endforeach()
  set(${result} ${files} PARENT_SCOPE)
endfunction()

# Adds the folder of each back end, in src/compute or in tests/compute.
function(deltafin_add_backends)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt gpu/*/CMakeLists.txt)
  foreach(list ${lists})
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# The library deltafin_<name>, from the .cc files of the current folder. USES names the layers that
# its headers need, and LIBRARIES what only its sources do.
function(deltafin_layer name)
  cmake_parse_arguments(arg "" "" "USES;LIBRARIES" ${ARGN})
  deltafin_glob(sources *.cc)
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
  deltafin_glob(sources *_suite.cc)
  add_library(deltafin_${name}_suites OBJECT ${sources})
  target_compile_options(deltafin_${name}_suites PRIVATE ${test_optimisation})
  list(TRANSFORM arg_USES PREPEND deltafin_)
  target_link_libraries(deltafin_${name}_suites PUBLIC ${arg_USES})
endfunction()

# The executable <name>_tests, from the *_test.cc files of the current folder.
function(deltafin_tests name)
  cmake_parse_arguments(arg "" "" "USES;LIBRARIES;SOURCES;PROPERTIES" ${ARGN})
  deltafin_glob(sources *_test.cc)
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
