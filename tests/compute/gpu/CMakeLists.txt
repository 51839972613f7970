# What every GPU host runs, beside the suites of the CPU.
deltafin_suites(gpu USES test_twins)
