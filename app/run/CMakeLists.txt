set(stamp ${CMAKE_CURRENT_BINARY_DIR}/commit_stamp.cpp)
add_custom_target(fusekit_stamp_commit BYPRODUCTS ${stamp} COMMENT "Reading the commit" VERBATIM
  COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${PROJECT_SOURCE_DIR} -DOUTPUT=${stamp}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/stamp_commit.cmake)

# The headers that a plug-in compiles against. Their hash goes into the plug-in, which the driver refuses if it differs.
set(FUSEKIT_DRIVER_HEADERS config/op_spec.h results/params.h results/role.h run/checker/magnitude.h run/layout.h
  run/modes.h run/op_specs.h run/operand.h run/problem.h run/workload.h CACHE INTERNAL "")
set(headers_hash "")
foreach(header IN LISTS FUSEKIT_DRIVER_HEADERS)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/app/${header})
  file(READ ${PROJECT_SOURCE_DIR}/app/${header} text)
  string(MD5 headers_hash "${headers_hash}${text}")
endforeach()
string(SUBSTRING ${headers_hash} 0 8 headers_hash)
configure_file(plugin_stamp.h.in plugin_stamp.h @ONLY)

file(GLOB sources CONFIGURE_DEPENDS *.cpp checker/*.cpp worker/*.cpp)
add_library(fusekit_run STATIC ${sources} ${stamp})
add_dependencies(fusekit_run fusekit_stamp_commit)
target_include_directories(fusekit_run PRIVATE ${PROJECT_BINARY_DIR}/app)
target_link_libraries(fusekit_run PUBLIC fusekit::fusekit fusekit_config fusekit_results fusekit_log ${CMAKE_DL_LIBS})
fusekit_enable_warnings(fusekit_run)

if(FUSEKIT_WITH_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS cuda/*.cpp)
  target_sources(fusekit_run PRIVATE ${cuda_sources} cuda/probes.cu)
  set_source_files_properties(cuda/probes.cu PROPERTIES COMPILE_OPTIONS "${FUSEKIT_PORTABLE_GENCODE}")
  target_compile_definitions(fusekit_run PUBLIC FUSEKIT_WITH_CUDA)
  target_link_libraries(fusekit_run PUBLIC CUDA::cudart)
endif()

# Nearly all of the compile time is LibTorch's headers.
target_precompile_headers(fusekit_run PRIVATE <ATen/Context.h> <ATen/core/Tensor.h> <torch/csrc/autograd/autograd.h>)
set_source_files_properties(${stamp} PROPERTIES SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
fusekit_unity_build(fusekit_run)
