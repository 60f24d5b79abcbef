if(NOT FUSEKIT_BUILD_DRIVER)
  return()
endif()

add_executable(config_tests expansion_test.cpp providers_test.cpp reading_test.cpp)
target_link_libraries(config_tests PRIVATE fusekit_config GTest::gmock GTest::gtest_main)
target_compile_options(config_tests PRIVATE -O0) # The tests compile for far longer than they run.
fusekit_enable_warnings(config_tests)
fusekit_unity_build(config_tests)
gtest_discover_tests(config_tests DISCOVERY_MODE PRE_TEST)

add_test(NAME config.schema COMMAND python3 -B -m unittest --verbose WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(config.schema PROPERTIES ENVIRONMENT FUSEKIT_DRIVER=$<TARGET_FILE:fusekit_driver>)
