deltafin_layer(tensor USES base)
