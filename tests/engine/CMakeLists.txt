find_package(OpenSSL REQUIRED COMPONENTS Crypto)

deltafin_suites(engine USES engine test_models)

deltafin_tests(engine USES engine_suites measure test_stores emulated_device LIBRARIES OpenSSL::Crypto
               SOURCES backends.cc)
