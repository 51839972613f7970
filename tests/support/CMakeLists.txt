file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(deltafin_test_support STATIC ${sources})
target_include_directories(deltafin_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(deltafin_test_support PUBLIC deltafin_base GTest::gmock)
