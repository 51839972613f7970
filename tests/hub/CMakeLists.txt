deltafin_tests(hub USES hub)
