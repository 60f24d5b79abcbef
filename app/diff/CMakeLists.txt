find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(Threads REQUIRED)

add_library(fusekit_diff STATIC compare.cpp diff.cpp drift.cpp judge.cpp pairing.cpp print.cpp print_json.cpp)
target_link_libraries(fusekit_diff PUBLIC fusekit_results
  PRIVATE fusekit_log fmt::fmt-header-only nlohmann_json::nlohmann_json Threads::Threads)
fusekit_enable_warnings(fusekit_diff)
fusekit_unity_build(fusekit_diff)
