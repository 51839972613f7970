add_library(deltafin_cuda STATIC absent/cuda_backend.cc)
target_link_libraries(deltafin_cuda PUBLIC deltafin_base)
