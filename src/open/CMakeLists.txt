deltafin_layer(open USES store)
