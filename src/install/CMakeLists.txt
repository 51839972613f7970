deltafin_layer(install USES base io format)
