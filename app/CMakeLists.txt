# The driver's time is spent inside LibTorch and on the GPU. Higher levels take several times as long to compile.
add_compile_options($<$<AND:$<COMPILE_LANGUAGE:CXX>,$<CONFIG:Release>>:-O1>)

set(CMAKE_POSITION_INDEPENDENT_CODE ON) # Every part goes into libfusekit_driver.so.

# Each folder builds its own target. run/ goes first, because others reuse its precompiled header.
add_subdirectory(run)
file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
list(FILTER parts EXCLUDE REGEX "/run/CMakeLists.txt$")
foreach(part IN LISTS parts)
  cmake_path(GET part PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
