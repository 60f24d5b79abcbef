file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(NOT FUSEKIT_WITH_CUDA)
  list(FILTER sources EXCLUDE REGEX "_cuda_test\\.cpp$")
endif()

add_executable(fusekit_driver_tests ${sources})
target_link_libraries(fusekit_driver_tests PRIVATE fusekit_cli fusekit_workloads fusekit_test_support GTest::gtest_main)
target_compile_definitions(fusekit_driver_tests PRIVATE FUSEKIT_CONFIGS="${PROJECT_SOURCE_DIR}/configs")
target_compile_options(fusekit_driver_tests PRIVATE $<$<CONFIG:Release>:-O1>) # The precompiled header's level.
target_precompile_headers(fusekit_driver_tests REUSE_FROM fusekit_run)
add_dependencies(fusekit_driver_tests fusekit_driver)
fusekit_enable_warnings(fusekit_driver_tests)
gtest_discover_tests(fusekit_driver_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
