# For the hosts whose GPUs can have memory of their own.
deltafin_suites(vram USES test_twins)
