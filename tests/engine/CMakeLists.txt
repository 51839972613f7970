find_package(OpenSSL REQUIRED COMPONENTS Crypto)
deltafin_tests(engine USES engine test_models test_cpu_backends test_stores LIBRARIES OpenSSL::Crypto)
