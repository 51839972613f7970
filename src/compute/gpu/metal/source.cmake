# The library deltafin_metal_source, which holds the texts of generated/.
file(GLOB texts CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/generated/*.metal)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${texts})
set(rows "")
foreach(text ${texts})
  cmake_path(GET text STEM name)
  file(READ ${text} content)
  string(APPEND rows "Text{\"${name}\", R\"metal(${content})metal\"sv},\n")
endforeach()
file(CONFIGURE OUTPUT metal_texts.inc CONTENT "@rows@" @ONLY)

add_library(deltafin_metal_source STATIC ${CMAKE_CURRENT_LIST_DIR}/source.cc)
target_include_directories(deltafin_metal_source PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(deltafin_metal_source PUBLIC deltafin_base)
