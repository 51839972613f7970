find_package(nlohmann_json REQUIRED)
deltafin_layer(api USES base engine format io text LIBRARIES nlohmann_json::nlohmann_json)
