# Enables CUDA where there is a toolkit and a CUDA build of LibTorch, and sets FUSEKIT_WITH_CUDA.

option(FUSEKIT_CUDA "Build the CUDA kernels if nvcc is found" ON)
set(FUSEKIT_CUDA_ARCHITECTURES "80;90a" CACHE STRING "GPU architectures: 90a, and any from 80 up")

set(FUSEKIT_WITH_CUDA OFF)
if(FUSEKIT_CUDA AND FUSEKIT_TORCH_HAS_CUDA)
  fusekit_locate_nvcc()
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
# An enclosing project's find_package(Torch) adds architectures that the kernels do not compile for.
string(REGEX REPLACE "-gencode[ =][^ ]+" "" CMAKE_CUDA_FLAGS "${CMAKE_CUDA_FLAGS}")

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

# Sets FUSEKIT_CUTLASS_INCLUDE_DIR. Neither pip nor a project that adds fusekit as a subfolder has run scripts/setup,
# so the headers are installed into its build folder.
function(fusekit_require_cutlass)
  fusekit_locate_cutlass()
  if(NOT FUSEKIT_CUTLASS_INCLUDE_DIR AND (SKBUILD OR NOT PROJECT_IS_TOP_LEVEL))
    set(FUSEKIT_DEPS_DIR ${PROJECT_BINARY_DIR}/deps)
    message(STATUS "fusekit: installing CUTLASS's headers into ${FUSEKIT_DEPS_DIR}/cutlass")
    # -E takes pip out of the isolation of a build that pip has started.
    execute_process(COMMAND python3 -E -m pip install --quiet --no-deps --target ${FUSEKIT_DEPS_DIR}/cutlass
      --constraint ${PROJECT_SOURCE_DIR}/scripts/versions.txt nvidia-cutlass)
    fusekit_locate_cutlass()
  endif()
  if(NOT FUSEKIT_CUTLASS_INCLUDE_DIR)
    message(FATAL_ERROR "fusekit's Hopper kernels need CUTLASS's headers: run scripts/setup, put CUTLASS on "
      "CMAKE_PREFIX_PATH, or leave 90a out of FUSEKIT_CUDA_ARCHITECTURES")
  endif()
endfunction()
