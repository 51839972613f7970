deltafin_tests(io USES io SOURCES drive_rig.cc)
