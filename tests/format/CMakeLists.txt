find_package(nlohmann_json REQUIRED)
deltafin_tests(format USES open LIBRARIES nlohmann_json::nlohmann_json)
