if(NOT FUSEKIT_INSTALL OR NOT PROJECT_IS_TOP_LEVEL OR FUSEKIT_SANITIZE)
  return()
endif()

set(check ${CMAKE_CURRENT_SOURCE_DIR}/check.sh)
set(tools -G ${CMAKE_GENERATOR} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})
add_test(NAME consumer.archive COMMAND ${check} archive ${PROJECT_BINARY_DIR} ${tools})
set_tests_properties(consumer.archive PROPERTIES COST 100)
foreach(way IN ITEMS subfolder git)
  add_test(NAME consumer.${way} COMMAND ${check} ${way} ${PROJECT_BINARY_DIR} ${tools}
    -DCMAKE_PREFIX_PATH=${FUSEKIT_TORCH_ROOT} -DFUSEKIT_CUDA=${FUSEKIT_CUDA}
    -DFUSEKIT_CUTLASS_INCLUDE_DIR=${FUSEKIT_CUTLASS_INCLUDE_DIR}
    "-DFUSEKIT_CUDA_ARCHITECTURES=${FUSEKIT_CUDA_ARCHITECTURES}")
endforeach()

# This target is never built, and only gives clang-tidy a compile command for the outside projects' files.
add_library(consumer_sources OBJECT EXCLUDE_FROM_ALL project/main.cpp)
target_link_libraries(consumer_sources PRIVATE fusekit::fusekit)

if(FUSEKIT_WITH_CUDA AND FUSEKIT_BUILD_DRIVER)
  set_tests_properties(consumer.archive PROPERTIES ENVIRONMENT CUDACXX=${CMAKE_CUDA_COMPILER})
  target_sources(consumer_sources PRIVATE ${PROJECT_SOURCE_DIR}/examples/plugin/workload_cuda.cpp)
  target_link_libraries(consumer_sources PRIVATE fusekit::driver CUDA::cudart)
endif()
