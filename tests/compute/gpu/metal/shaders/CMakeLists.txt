find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS context)

add_executable(write_shaders write_shaders.cc)
target_link_libraries(write_shaders PRIVATE deltafin_metal_source)

# The texts have Metal's attributes and pragmas, and macros in place of its keywords.
set(flags -w -I${CMAKE_CURRENT_SOURCE_DIR})
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  list(APPEND flags -mfma -mf16c)
endif()
set(Plain_flags -O2)
set(Flushing_flags -O0) # Few tests run it.
foreach(build Plain Flushing)
  # Its suffix keeps it from the linter.
  add_custom_command(OUTPUT ${build}.cpp COMMAND write_shaders ${build} ${build}.cpp DEPENDS write_shaders)
  set_source_files_properties(${build}.cpp PROPERTIES COMPILE_OPTIONS "${flags};${${build}_flags}")
  deltafin_compile_alone(${build}.cpp)
endforeach()

add_library(deltafin_metal_shaders STATIC shaders.cc threadgroups.cc Plain.cpp Flushing.cpp)
target_include_directories(deltafin_metal_shaders PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(deltafin_metal_shaders PRIVATE -O2)
target_link_libraries(deltafin_metal_shaders PUBLIC deltafin_metal_source PRIVATE Boost::context)

deltafin_tests(metal_shaders USES metal_shaders tensor)
