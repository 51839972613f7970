find_package(nlohmann_json REQUIRED)

deltafin_tests(measure USES measure emulated_device test_models test_cpu_backends SOURCES cache_simulation.cc
               LIBRARIES nlohmann_json::nlohmann_json)
