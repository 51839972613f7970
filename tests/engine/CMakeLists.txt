deltafin_tests(engine USES engine test_models test_cpu_backends test_stores)
