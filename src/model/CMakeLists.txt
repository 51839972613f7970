deltafin_layer(model USES image open compute weights)
