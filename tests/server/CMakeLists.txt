deltafin_tests(server USES server)
