deltafin_layer(install USES base io format hub LIBRARIES deltafin_text deltafin_weights)
