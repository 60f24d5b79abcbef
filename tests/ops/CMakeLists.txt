# As in ops/, a file named *_cuda.cpp is built only with CUDA.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
if(NOT FUSEKIT_WITH_CUDA)
  list(FILTER sources EXCLUDE REGEX "_cuda\\.cpp$")
endif()

add_executable(fusekit_op_tests ${sources})
target_include_directories(fusekit_op_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(fusekit_op_tests PRIVATE fusekit_run fusekit_workloads fusekit_test_support GTest::gtest_main)
if(FUSEKIT_WITH_CUDA)
  target_link_libraries(fusekit_op_tests PRIVATE CUDA::cudart)
  target_compile_definitions(fusekit_op_tests PRIVATE
    "FUSEKIT_BUILT_FOR_HOPPER=$<IN_LIST:90a,${FUSEKIT_CUDA_ARCHITECTURES}>")
endif()
fusekit_enable_warnings(fusekit_op_tests)

# The tests spend their time inside LibTorch, so optimising them would only slow the build.
target_compile_options(fusekit_op_tests PRIVATE -O0)
target_precompile_headers(fusekit_op_tests PRIVATE <ATen/ATen.h> <gtest/gtest.h> <random>)
file(GLOB specs specs/*.cpp)
set_source_files_properties(${specs} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
fusekit_unity_build(fusekit_op_tests)
set_target_properties(fusekit_op_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 8) # so that an edit recompiles little

# One process per device rather than per test, because LibTorch takes a second or more to load.
add_test(NAME ops.cpu COMMAND fusekit_op_tests --gtest_brief=1 --gtest_filter=-*/cuda*)
add_test(NAME ops.cuda COMMAND fusekit_op_tests --gtest_brief=1 --gtest_filter=*/cuda*)
set_tests_properties(ops.cpu PROPERTIES COST 50)
# GoogleTest exits with 0 when it skips everything.
set_tests_properties(ops.cuda PROPERTIES LABELS gpu SKIP_REGULAR_EXPRESSION "needs a GPU and a CUDA build")
