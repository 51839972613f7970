find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_library(libedit edit REQUIRED)

deltafin_glob(sources *.cc)
add_executable(deltafin ${sources})
set_target_properties(deltafin PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(deltafin PRIVATE deltafin_api deltafin_server deltafin_engine deltafin_install deltafin_measure
                                       deltafin_text CLI11::CLI11 nlohmann_json::nlohmann_json ${libedit})
set_property(SOURCE flags/command_line.cc PROPERTY COMPILE_DEFINITIONS DELTAFIN_VERSION="${PROJECT_VERSION}")

# The program finds the miniature from its own place, so that it holds no path of the checkout.
file(RELATIVE_PATH data_from_program ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/deltafin)
set_property(SOURCE files/model_path.cc PROPERTY COMPILE_DEFINITIONS DELTAFIN_DATA_FROM_PROGRAM="${data_from_program}")
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/models/mini-k3 ${PROJECT_BINARY_DIR}/mini-k3 SYMBOLIC RESULT ignored)
