find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(image_codecs REQUIRED IMPORTED_TARGET libpng libjpeg libwebp libwebpdemux)
find_package(GIF 5.1 REQUIRED) # giflib itself ships no file for pkg-config.
deltafin_layer(image USES base format
               LIBRARIES nlohmann_json::nlohmann_json PkgConfig::image_codecs GIF::GIF)
