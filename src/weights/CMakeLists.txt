deltafin_layer(weights USES base io format compute)
