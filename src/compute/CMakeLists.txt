find_package(hwy REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS cpu/*.cc)
add_library(deltafin_compute STATIC ${sources})
target_link_libraries(deltafin_compute PUBLIC deltafin_base PRIVATE hwy::hwy)
deltafin_compile_alone(cpu/kernels.cc)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/cuda/CMakeLists.txt)
  add_subdirectory(cuda)
endif()
