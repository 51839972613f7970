deltafin_tests(store USES store)
