find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

add_library(fusekit_results STATIC
  csv.cpp descriptor.cpp document.cpp files.cpp git.cpp journal.cpp json_read.cpp json_write.cpp overview.cpp
  params.cpp peer_table.cpp process.cpp render.cpp run_store.cpp saved_run.cpp sources.cpp statistics.cpp table.cpp
  table_files.cpp text.cpp)
target_include_directories(fusekit_results PUBLIC ${PROJECT_SOURCE_DIR}/app)
target_link_libraries(fusekit_results PRIVATE fusekit_log fmt::fmt-header-only nlohmann_json::nlohmann_json)
fusekit_enable_warnings(fusekit_results)
fusekit_unity_build(fusekit_results)
# Only the reader is ever in a hurry.
set_source_files_properties(json_read.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
