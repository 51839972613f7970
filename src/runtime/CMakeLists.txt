deltafin_layer(runtime USES model LIBRARIES deltafin_cluster)
