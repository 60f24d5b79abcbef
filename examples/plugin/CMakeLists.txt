cmake_minimum_required(VERSION 3.25)
project(softplus LANGUAGES CXX CUDA)

find_package(fusekit 0.2 REQUIRED)
find_package(CUDAToolkit REQUIRED)

add_library(softplus MODULE softplus.cu workload_cuda.cpp)
set_target_properties(softplus PROPERTIES CUDA_RUNTIME_LIBRARY Shared)
target_link_libraries(softplus PRIVATE fusekit::driver CUDA::cudart)
