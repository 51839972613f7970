find_package(nlohmann_json REQUIRED)
find_package(hwy REQUIRED)
deltafin_layer(measure USES base compute engine format weights
               LIBRARIES deltafin_install deltafin_model hwy::hwy nlohmann_json::nlohmann_json)
deltafin_compile_alone(kernels/ceilings.cc)
