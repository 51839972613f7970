add_subdirectory(mpi)
deltafin_layer(cluster USES open weights LIBRARIES deltafin_mpi)
