# What differs when pip builds the project, through scikit-build-core.

execute_process(COMMAND ${Python_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/python/packaging/metadata.py
  OUTPUT_VARIABLE _wanted_torch OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
include(${CMAKE_CURRENT_LIST_DIR}/Locate.cmake)
set(FUSEKIT_TORCH_CPU_LIBRARY ${_wanted_torch}/lib/libtorch_cpu.so CACHE FILEPATH "" FORCE)
fusekit_read_torch_version(_wanted_version ${FUSEKIT_TORCH_CPU_LIBRARY})
if(_wanted_version VERSION_LESS 2.10)
  message(FATAL_ERROR "fusekit needs PyTorch 2.10 or newer in this environment; install it first")
endif()

# pip cannot install the C++ libraries that only the driver needs. Without them, the `fusekit` command names them.
foreach(package IN ITEMS CLI11 fmt spdlog "nlohmann_json 3.11" RapidJSON)
  separate_arguments(package)
  find_package(${package} CONFIG QUIET)
  list(GET package 0 package)
  if(NOT ${package}_FOUND)
    message(WARNING "fusekit: ${package} is missing, so the package will have no driver")
    set(FUSEKIT_BUILD_DRIVER OFF)
  endif()
endforeach()
