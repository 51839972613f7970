deltafin_layer(plan USES open LIBRARIES deltafin_cluster deltafin_runtime)
