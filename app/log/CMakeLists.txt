find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_path(FUSEKIT_RAPIDJSON_INCLUDE_DIR rapidjson/encodings.h REQUIRED)

add_library(fusekit_log STATIC log.cpp printable.cpp progress.cpp)
target_include_directories(fusekit_log PUBLIC ${PROJECT_SOURCE_DIR}/app)
# Headers only, so that the driver runs where other versions of these libraries are installed. A distribution's
# spdlog_header_only target would still link the shared fmt.
target_include_directories(fusekit_log SYSTEM PRIVATE ${FUSEKIT_RAPIDJSON_INCLUDE_DIR}
  $<TARGET_PROPERTY:spdlog::spdlog_header_only,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(fusekit_log PRIVATE SPDLOG_FMT_EXTERNAL)
target_link_libraries(fusekit_log PRIVATE fmt::fmt-header-only)
fusekit_enable_warnings(fusekit_log)
fusekit_unity_build(fusekit_log)
