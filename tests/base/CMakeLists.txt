deltafin_tests(base USES base)
