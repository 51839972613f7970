find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
deltafin_tests(text USES text LIBRARIES nlohmann_json::nlohmann_json OpenSSL::Crypto)
