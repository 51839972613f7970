deltafin_layer(model USES base format compute weights)
