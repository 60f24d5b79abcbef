# Enables CUDA where there is a toolkit and a CUDA build of LibTorch, and sets FUSEKIT_WITH_CUDA.

option(FUSEKIT_CUDA "Build the CUDA kernels if nvcc is found" ON)
set(FUSEKIT_CUDA_ARCHITECTURES "80;90a" CACHE STRING "GPU architectures: 90a, and any from 80 up")

set(FUSEKIT_WITH_CUDA OFF)
if(FUSEKIT_CUDA AND FUSEKIT_TORCH_HAS_CUDA)
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(CMAKE_CUDA_COMPILER)
    set(FUSEKIT_WITH_CUDA ON)
  endif()
endif()
if(NOT FUSEKIT_WITH_CUDA)
  message(STATUS "fusekit: CPU-only build (the kernels need nvcc and a CUDA build of LibTorch)")
  return()
endif()

set(CMAKE_CUDA_ARCHITECTURES OFF) # CMake 3.25 cannot spell 90a, so the flags are written out below.
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)

# Every architecture but 90a, whose code runs on Hopper alone, also embeds PTX for newer GPUs.
set(FUSEKIT_HOPPER_GENCODE "")
set(FUSEKIT_PORTABLE_GENCODE "")
foreach(arch IN LISTS FUSEKIT_CUDA_ARCHITECTURES)
  list(APPEND FUSEKIT_PORTABLE_GENCODE -gencode=arch=compute_${arch},code=sm_${arch})
  if(arch STREQUAL "90a")
    set(FUSEKIT_HOPPER_GENCODE -gencode=arch=compute_90a,code=sm_90a)
  else()
    list(APPEND FUSEKIT_PORTABLE_GENCODE -gencode=arch=compute_${arch},code=compute_${arch})
  endif()
endforeach()
