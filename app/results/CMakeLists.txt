find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

add_library(fusekit_results STATIC params.cpp)
target_include_directories(fusekit_results PUBLIC ${PROJECT_SOURCE_DIR}/app)
target_link_libraries(fusekit_results PRIVATE fmt::fmt-header-only nlohmann_json::nlohmann_json)
fusekit_enable_warnings(fusekit_results)
