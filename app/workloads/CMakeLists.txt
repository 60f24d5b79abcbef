file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
if(NOT FUSEKIT_WITH_CUDA)
  list(FILTER sources EXCLUDE REGEX "_cuda\\.cpp$")
endif()

# Nothing refers to a workload's self-registering object file, so the linker would drop that file from a static library.
add_library(fusekit_workloads OBJECT ${sources})
target_link_libraries(fusekit_workloads PUBLIC fusekit_run $<TARGET_NAME_IF_EXISTS:CUDA::cublasLt>)
target_precompile_headers(fusekit_workloads REUSE_FROM fusekit_run)
fusekit_enable_warnings(fusekit_workloads)
