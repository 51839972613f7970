find_package(CURL 7.68 REQUIRED)
find_package(nlohmann_json REQUIRED)
deltafin_layer(hub USES open LIBRARIES CURL::libcurl nlohmann_json::nlohmann_json)
set_property(SOURCE http/http.cc PROPERTY COMPILE_DEFINITIONS DELTAFIN_VERSION="${PROJECT_VERSION}")
