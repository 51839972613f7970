deltafin_layer(install USES hub LIBRARIES deltafin_text deltafin_weights)
