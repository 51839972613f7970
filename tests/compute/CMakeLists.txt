# What the *_suite.cc files need, on any back end.
add_library(deltafin_test_twins STATIC host_data.cc rig.cc twins.cc)
target_link_libraries(deltafin_test_twins PUBLIC deltafin_format deltafin_test_support)

# TestBackends() as every vector target of the machine.
add_library(deltafin_test_cpu_backends STATIC cpu/cpu_backends.cc)
target_link_libraries(deltafin_test_cpu_backends PUBLIC deltafin_compute deltafin_test_support)

deltafin_suites(compute USES test_twins)
deltafin_tests(compute USES compute_suites test_cpu_backends emulated_device)

deltafin_add_backends()
