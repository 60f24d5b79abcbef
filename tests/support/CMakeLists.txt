# Headers that several test programs share, included as "support/NAME.h".
add_library(fusekit_test_support INTERFACE)
target_include_directories(fusekit_test_support INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(fusekit_test_support INTERFACE fusekit::torch GTest::gtest)
if(NOT FUSEKIT_WITH_CUDA)
  target_compile_definitions(fusekit_test_support INTERFACE FUSEKIT_CPU_ONLY)
endif()
