find_package(nlohmann_json REQUIRED)
find_package(hwy REQUIRED)
deltafin_layer(measure USES base compute format weights LIBRARIES hwy::hwy nlohmann_json::nlohmann_json)
