find_package(nlohmann_json REQUIRED)
deltafin_layer(measure USES engine LIBRARIES deltafin_install nlohmann_json::nlohmann_json)
