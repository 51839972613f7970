find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
deltafin_layer(io USES base)
target_include_directories(deltafin_io SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
