deltafin_tests(weights USES weights)
