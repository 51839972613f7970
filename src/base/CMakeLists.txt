deltafin_layer(base)
target_link_libraries(deltafin_base PUBLIC fmt::fmt Threads::Threads)
