deltafin_tests(io USES io)
