deltafin_layer(compute USES tensor)
deltafin_add_backends()
deltafin_write_devices()
