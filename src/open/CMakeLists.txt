find_package(nlohmann_json REQUIRED)
deltafin_layer(open USES store LIBRARIES nlohmann_json::nlohmann_json)
