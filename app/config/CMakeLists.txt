find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_path(FUSEKIT_RAPIDJSON_INCLUDE_DIR rapidjson/encodings.h REQUIRED)

add_library(fusekit_config STATIC
  cursor.cpp document.cpp expand.cpp load.cpp names.cpp providers.cpp scalars.cpp schema.cpp select.cpp text.cpp
  value_list.cpp)
target_link_libraries(fusekit_config PUBLIC fusekit_results PRIVATE fmt::fmt-header-only nlohmann_json::nlohmann_json)
target_include_directories(fusekit_config SYSTEM PRIVATE ${FUSEKIT_RAPIDJSON_INCLUDE_DIR})
fusekit_enable_warnings(fusekit_config)
fusekit_unity_build(fusekit_config)
