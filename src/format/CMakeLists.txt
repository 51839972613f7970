find_package(nlohmann_json REQUIRED)
find_package(simdjson REQUIRED)
deltafin_layer(format USES base io LIBRARIES nlohmann_json::nlohmann_json simdjson::simdjson)
