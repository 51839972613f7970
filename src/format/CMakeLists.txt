find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(simdjson REQUIRED)
deltafin_layer(format USES tensor io
               LIBRARIES nlohmann_json::nlohmann_json OpenSSL::Crypto simdjson::simdjson)
