find_package(nlohmann_json REQUIRED)
deltafin_layer(store USES format LIBRARIES nlohmann_json::nlohmann_json)
