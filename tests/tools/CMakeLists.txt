# The first python3 on the path is often not the one that the system's numpy was installed for.
find_program(python_on_path python3 NO_CACHE)
foreach(candidate ${DELTAFIN_PYTHON} ${python_on_path} /usr/bin/python3 /opt/homebrew/bin/python3)
  execute_process(COMMAND ${candidate} -c "import numpy, sys; sys.exit(sys.version_info < (3, 11))"
                  RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  if(NOT failed)
    set(python ${candidate} -B)
    break()
  endif()
endforeach()
if(NOT python)
  message(FATAL_ERROR "The tests need Python 3.11 or later with numpy. Run scripts/test, which "
                      "installs it, or name an interpreter with -DDELTAFIN_PYTHON=PATH.")
endif()

file(GLOB python_tests CONFIGURE_DEPENDS *_test.py)
foreach(file ${python_tests})
  cmake_path(GET file STEM name)
  add_test(NAME tools.${name}
           COMMAND ${python} -m unittest discover -v -s ${CMAKE_CURRENT_SOURCE_DIR} -p ${name}.py
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()

# Each shapes/NAME.json becomes a checkpoint with expected outputs, in shapes/NAME/ of the build.
file(GLOB reference CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tools/reference/*.py)
file(GLOB shapes CONFIGURE_DEPENDS shapes/*.json)
foreach(shape ${shapes})
  cmake_path(GET shape STEM name)
  set(folder ${PROJECT_BINARY_DIR}/shapes/${name})
  add_custom_command(
    OUTPUT ${folder}/expected.json
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${folder}
    COMMAND ${python} -m tools.reference.generate ${shape} ${folder}
    DEPENDS ${shape} ${reference}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMENT "Generating the checkpoint shapes/${name}"
    VERBATIM)
  list(APPEND expected_files ${folder}/expected.json)
endforeach()

# A drafter of K3.1's kind lies beside them, with the blocks that it should draft.
set(folder ${PROJECT_BINARY_DIR}/shapes/dspark)
add_custom_command(
  OUTPUT ${folder}/blocks.json
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${folder}
  COMMAND ${python} -m tools.reference.dspark tests/data/tiny-k3 ${folder}
  DEPENDS ${reference}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMENT "Generating the drafter shapes/dspark"
  VERBATIM)
add_custom_target(shape_checkpoints ALL DEPENDS ${expected_files} ${folder}/blocks.json)
