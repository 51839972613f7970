# For the dev and sanitizer presets. Code compiles several times faster unoptimised, and with the
# libraries' headers precompiled.

function(deltafin_list_targets folder result)
  get_property(targets DIRECTORY ${folder} PROPERTY BUILDSYSTEM_TARGETS)
  get_property(children DIRECTORY ${folder} PROPERTY SUBDIRECTORIES)
  foreach(child ${children})
    deltafin_list_targets(${child} more)
    list(APPEND targets ${more})
  endforeach()
  set(${result} ${targets} PARENT_SCOPE)
endfunction()

set(src_headers algorithm chrono cmath condition_variable deque filesystem fmt/format.h fmt/ranges.h
                functional map memory nlohmann/json.hpp numeric optional span thread unordered_map)
set(tests_headers ${src_headers} gmock/gmock.h)
foreach(part src tests)
  file(CONFIGURE OUTPUT ${part}_headers.cc CONTENT "")
  add_library(${part}_headers OBJECT ${PROJECT_BINARY_DIR}/${part}_headers.cc)
  list(TRANSFORM ${part}_headers REPLACE ".+" "<\\0>")
  target_precompile_headers(${part}_headers PRIVATE ${${part}_headers})
  target_link_libraries(${part}_headers PRIVATE fmt::fmt)
endforeach()
target_link_libraries(tests_headers PRIVATE $<TARGET_NAME_IF_EXISTS:GTest::gmock>)

# What runs for every token is optimised, or the tests would crawl.
set(optimised deltafin_base deltafin_io deltafin_tensor deltafin_cpu deltafin_weights deltafin_model)
foreach(target ${optimised})
  target_compile_options(${target} PRIVATE -O1)
endforeach()

deltafin_list_targets(${PROJECT_SOURCE_DIR} targets)
list(REMOVE_ITEM targets src_headers tests_headers ${optimised})
foreach(target ${targets})
  get_target_property(type ${target} TYPE)
  get_target_property(folder ${target} SOURCE_DIR)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${folder})
  if(type MATCHES "STATIC|OBJECT|EXECUTABLE" AND NOT folder MATCHES "/gpu/" AND folder MATCHES "^(src|tests)")
    target_precompile_headers(${target} REUSE_FROM ${CMAKE_MATCH_1}_headers)
  endif()
endforeach()
