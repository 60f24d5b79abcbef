# Launch plans are pure functions, so they are tested without LibTorch or a GPU.
set(ops ${PROJECT_SOURCE_DIR}/ops)
add_executable(fusekit_plan_tests gemm_cublas_route_test.cpp gemm_layout_test.cpp gemm_padding_test.cpp
  gemm_plan_test.cpp gemm_search_test.cpp gemm_tile_map_test.cpp gemv_plan_test.cpp
  line_plan_test.cpp row_plans_test.cpp
  ${ops}/common/column_tile_plan.cpp ${ops}/cumsum/line_plan.cpp ${ops}/rms_norm/plan.cpp
  rope_plan_test.cpp ${ops}/rope/plan.cpp
  wkv7_chunks_test.cpp ${ops}/rwkv7/chunked/plan.cpp
  rwkv7_plans_test.cpp ${ops}/rwkv7/recurrent/plan.cpp ${ops}/token_mix/plan.cpp
  ${ops}/gemm/choice.cpp ${ops}/gemm/cost_model.cpp ${ops}/gemm/cublas_route.cpp ${ops}/gemm/gemv_plan.cpp
  ${ops}/gemm/padding.cpp ${ops}/gemm/plan.cpp ${ops}/gemm/search.cpp)
target_include_directories(fusekit_plan_tests PRIVATE ${ops})
target_link_libraries(fusekit_plan_tests PRIVATE GTest::gtest_main)
fusekit_enable_warnings(fusekit_plan_tests)
gtest_discover_tests(fusekit_plan_tests DISCOVERY_MODE PRE_TEST)
