add_executable(fusekit_example main.cpp)
target_link_libraries(fusekit_example PRIVATE fusekit::fusekit)
fusekit_enable_warnings(fusekit_example)

if(FUSEKIT_BUILD_TESTS)
  add_test(NAME example.cpu COMMAND fusekit_example cpu ${CMAKE_CURRENT_SOURCE_DIR}/model.h)
  add_test(NAME example.rwkv7.cpu COMMAND fusekit_example cpu ${CMAKE_CURRENT_SOURCE_DIR}/model.h --model rwkv7)
endif()
