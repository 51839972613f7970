find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(simdjson REQUIRED)
deltafin_layer(format USES base io
               LIBRARIES nlohmann_json::nlohmann_json OpenSSL::Crypto simdjson::simdjson)
file(GLOB store_sources CONFIGURE_DEPENDS store/*.cc)
target_sources(deltafin_format PRIVATE ${store_sources})
