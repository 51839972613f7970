# conda-forge's package of Boost's headers has no files for CMake.
find_path(Boost_INCLUDE_DIR boost/version.hpp REQUIRED)
add_library(Boost::headers INTERFACE IMPORTED)
target_include_directories(Boost::headers INTERFACE ${Boost_INCLUDE_DIR})
