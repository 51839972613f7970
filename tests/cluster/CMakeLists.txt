deltafin_suites(cluster USES cluster test_models)
deltafin_tests(cluster USES cluster_suites SOURCES ../engine/backends.cc ../model/emulated_device.cc)
