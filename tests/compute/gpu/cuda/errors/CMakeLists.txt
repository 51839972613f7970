# These need no GPU.
deltafin_tests(cuda_errors USES cuda cuda_runtime)
