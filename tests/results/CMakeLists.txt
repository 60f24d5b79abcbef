find_package(nlohmann_json 3.11 REQUIRED)

add_executable(fusekit_results_tests
  diff_test.cpp format_test.cpp log_test.cpp render_test.cpp replace_test.cpp report_test.cpp sources_test.cpp
  statistics_test.cpp store_test.cpp support.cpp)
target_link_libraries(fusekit_results_tests PRIVATE
  fusekit_diff fusekit_log fusekit_report GTest::gmock GTest::gtest_main nlohmann_json::nlohmann_json)
target_compile_definitions(fusekit_results_tests PRIVATE
  FUSEKIT_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data" FUSEKIT_RESULTS="${PROJECT_SOURCE_DIR}/results")
target_compile_options(fusekit_results_tests PRIVATE -O0)  # the tests compile for far longer than they run
fusekit_enable_warnings(fusekit_results_tests)
fusekit_unity_build(fusekit_results_tests)
gtest_discover_tests(fusekit_results_tests DISCOVERY_MODE PRE_TEST)

add_test(NAME results.page COMMAND python3 -B -m unittest --verbose WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(results.page PROPERTIES
  ENVIRONMENT FUSEKIT_DRIVER=$<TARGET_FILE:fusekit_driver> SKIP_REGULAR_EXPRESSION "needs selenium and chromedriver")
