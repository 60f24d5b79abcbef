find_package(fmt REQUIRED)

add_library(fusekit_report STATIC
  bar_plot.cpp canvas.cpp heat_map.cpp line_plot.cpp losses.cpp page.cpp panels.cpp quantity.cpp report.cpp scale.cpp)
target_link_libraries(fusekit_report PUBLIC fusekit_results PRIVATE fusekit_log fmt::fmt-header-only)
fusekit_enable_warnings(fusekit_report)
fusekit_unity_build(fusekit_report)
