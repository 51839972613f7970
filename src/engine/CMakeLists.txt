deltafin_layer(engine USES base draft plan text LIBRARIES deltafin_cluster deltafin_hub)
