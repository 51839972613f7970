find_package(OpenSSL REQUIRED COMPONENTS Crypto)
deltafin_layer(base LIBRARIES OpenSSL::Crypto)
target_link_libraries(deltafin_base PUBLIC fmt::fmt Threads::Threads)
