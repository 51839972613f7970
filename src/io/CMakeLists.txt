deltafin_layer(io USES base)
