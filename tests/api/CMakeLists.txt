deltafin_tests(api USES api SOURCES client.cc)
