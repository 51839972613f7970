find_package(hwy REQUIRED)
deltafin_layer(tensor USES base LIBRARIES hwy::hwy)
deltafin_compile_alone(coding/vector/coders.cc)
