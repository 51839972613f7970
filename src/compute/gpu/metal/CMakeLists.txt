target_link_libraries(deltafin_compute PRIVATE deltafin_metal)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/source\\.cc$")

if(APPLE)
  deltafin_report_built("Apple's GPUs with Metal")
  include(source.cmake)
  add_library(deltafin_metal STATIC ${sources})
  # Without CoreGraphics, Metal has no default device.
  target_link_libraries(deltafin_metal PUBLIC deltafin_compute PRIVATE deltafin_metal_source objc
                        "-framework Metal" "-framework Foundation" "-framework CoreGraphics")
  return()
endif()

add_library(deltafin_metal STATIC absent/driver.cc)
target_link_libraries(deltafin_metal PUBLIC deltafin_compute)

# A test that links these objects gets their driver in place of the absent one, and brings a stand-in
# for the frameworks. Its kernels' threads are fibers, which sanitizers cannot follow.
if(DELTAFIN_TESTS AND NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
  include(source.cmake)
  add_library(deltafin_metal_host OBJECT ${sources})
  target_link_libraries(deltafin_metal_host PUBLIC deltafin_compute deltafin_metal_source)
endif()
