find_package(nlohmann_json REQUIRED)
deltafin_tests(format USES format LIBRARIES nlohmann_json::nlohmann_json)
