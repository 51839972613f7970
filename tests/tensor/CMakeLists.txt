deltafin_tests(tensor USES format)
