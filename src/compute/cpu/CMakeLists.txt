find_package(hwy REQUIRED)
deltafin_layer(cpu USES compute LIBRARIES hwy::hwy)
deltafin_compile_alone(kernels.cc ceilings.cc)
target_link_libraries(deltafin_compute PRIVATE deltafin_cpu)
