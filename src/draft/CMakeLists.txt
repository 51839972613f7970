deltafin_layer(draft USES runtime text LIBRARIES deltafin_plan)
