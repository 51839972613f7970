deltafin_suites(cluster USES cluster test_models)
deltafin_tests(cluster USES cluster_suites emulated_device SOURCES ../engine/backends.cc)
