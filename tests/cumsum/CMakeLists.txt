# The host's half of the cumsum kernels needs no LibTorch, so the sources are built in rather than linked.
set(sources ${PROJECT_SOURCE_DIR}/ops/cumsum)
add_executable(cumsum_plan_tests
  layout_test.cpp plan_test.cpp segments_test.cpp ${sources}/layout.cpp ${sources}/plan.cpp)
target_include_directories(cumsum_plan_tests PRIVATE ${PROJECT_SOURCE_DIR}/ops)
target_link_libraries(cumsum_plan_tests PRIVATE GTest::gtest_main)
target_compile_options(cumsum_plan_tests PRIVATE -O0) # The tests compile for far longer than they run.
fusekit_enable_warnings(cumsum_plan_tests)
gtest_discover_tests(cumsum_plan_tests DISCOVERY_MODE PRE_TEST)
