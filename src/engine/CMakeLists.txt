deltafin_layer(engine USES base plan LIBRARIES deltafin_hub deltafin_model deltafin_cuda)
