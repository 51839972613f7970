deltafin_tests(measure USES measure test_models test_cpu_backends)
