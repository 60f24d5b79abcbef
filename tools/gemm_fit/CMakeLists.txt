# The programs behind scripts/refit. The fit needs neither LibTorch nor a GPU.
set(gemm ${PROJECT_SOURCE_DIR}/ops/gemm)
add_executable(fusekit_fit_gemm fit.cpp sample.cpp ${gemm}/choice.cpp ${gemm}/cost_model.cpp ${gemm}/plan.cpp)
target_include_directories(fusekit_fit_gemm PRIVATE ${PROJECT_SOURCE_DIR}/ops)
fusekit_enable_warnings(fusekit_fit_gemm)

if(FUSEKIT_HOPPER_GENCODE)
  add_executable(fusekit_time_gemm time_kernels_cuda.cpp sample.cpp)
  target_link_libraries(fusekit_time_gemm PRIVATE fusekit::fusekit CUDA::cudart)
  fusekit_enable_warnings(fusekit_time_gemm)
endif()
