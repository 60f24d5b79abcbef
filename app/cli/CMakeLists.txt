find_package(CLI11 REQUIRED)

add_library(fusekit_cli STATIC cli.cpp list.cpp)
target_compile_definitions(fusekit_cli PRIVATE FUSEKIT_VERSION="${PROJECT_VERSION}")
target_link_libraries(fusekit_cli PUBLIC fusekit_run PRIVATE fusekit_compare fusekit_diff fusekit_report CLI11::CLI11)
fusekit_enable_warnings(fusekit_cli)

# The whole driver is one shared library, so that the program and a plug-in meet in one registry.
add_library(fusekit_driver_library SHARED $<TARGET_OBJECTS:fusekit_workloads>)
add_library(fusekit::driver ALIAS fusekit_driver_library)
set_target_properties(fusekit_driver_library PROPERTIES OUTPUT_NAME fusekit_driver EXPORT_NAME driver)
target_include_directories(fusekit_driver_library INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/app> $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/app>)
set(parts
  fusekit_cli fusekit_compare fusekit_config fusekit_diff fusekit_log fusekit_report fusekit_results fusekit_run)
target_link_libraries(fusekit_driver_library PUBLIC fusekit::fusekit
  PRIVATE ${parts} $<TARGET_NAME_IF_EXISTS:CUDA::cublasLt>)
# CMake's own WHOLE_ARCHIVE would link a part twice if another part needs it.
list(TRANSFORM parts REPLACE ".+" "$<TARGET_FILE:\\0>")
target_link_options(fusekit_driver_library PRIVATE -Wl,--whole-archive ${parts} -Wl,--no-whole-archive
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/hidden.map)

add_executable(fusekit_driver main.cpp)
set_target_properties(fusekit_driver PROPERTIES OUTPUT_NAME fusekit)
target_link_libraries(fusekit_driver PRIVATE fusekit::driver)
fusekit_enable_warnings(fusekit_driver)
