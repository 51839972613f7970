deltafin_layer(engine USES base LIBRARIES deltafin_model deltafin_cuda)
