deltafin_layer(plan USES base io format LIBRARIES deltafin_model)
