add_executable(fusekit_example train.cpp)
target_link_libraries(fusekit_example PRIVATE fusekit::fusekit)
fusekit_enable_warnings(fusekit_example)

if(FUSEKIT_BUILD_TESTS)
  add_test(NAME example.cpu COMMAND fusekit_example cpu)
endif()
