find_package(CLI11 REQUIRED)

add_library(fusekit_cli STATIC cli.cpp list.cpp)
target_compile_definitions(fusekit_cli PRIVATE FUSEKIT_VERSION="${PROJECT_VERSION}")
target_link_libraries(fusekit_cli PUBLIC fusekit_run PRIVATE fusekit_diff fusekit_report CLI11::CLI11)
fusekit_enable_warnings(fusekit_cli)

add_executable(fusekit_driver main.cpp)
set_target_properties(fusekit_driver PROPERTIES OUTPUT_NAME fusekit)
target_link_libraries(fusekit_driver PRIVATE fusekit_cli fusekit_workloads)
fusekit_enable_warnings(fusekit_driver)
