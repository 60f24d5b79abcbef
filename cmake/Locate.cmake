# Where LibTorch, nvcc and CUTLASS are. The build, the installed package and scripts/setup all ask here.

cmake_path(SET FUSEKIT_DEPS_DIR NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../.deps) # What scripts/setup installs.

# Sets `result` to MAJOR.MINOR of the LibTorch that `library` belongs to, or to 0 if it has no development files.
function(fusekit_read_torch_version result library)
  cmake_path(GET library PARENT_PATH library_dir)
  set(PACKAGE_VERSION 0)
  include(${library_dir}/../share/cmake/Torch/TorchConfigVersion.cmake OPTIONAL)
  string(REGEX MATCH "^[0-9]+(\\.[0-9]+)?" version "${PACKAGE_VERSION}")
  set(${result} ${version} PARENT_SCOPE)
endfunction()

# The library reads the TF32 switch through an interface that came with 2.10.
function(_fusekit_validate_torch result library)
  fusekit_read_torch_version(version ${library})
  if(version VERSION_LESS 2.10)
    message(NOTICE "fusekit: not using ${library}, because LibTorch 2.10 or newer is needed")
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

# Sets FUSEKIT_TORCH_CPU_LIBRARY from the first of: an earlier find_package(Torch), CMAKE_PREFIX_PATH, the
# folders given, and the PyTorch of the python3 on PATH.
function(fusekit_locate_torch)
  if(EXISTS "${FUSEKIT_TORCH_CPU_LIBRARY}")
    return()
  endif()
  unset(FUSEKIT_TORCH_CPU_LIBRARY CACHE)
  execute_process(
    COMMAND python3 -c "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    OUTPUT_VARIABLE pytorch OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  cmake_path(CONVERT "$ENV{CMAKE_PREFIX_PATH}" TO_CMAKE_PATH_LIST from_environment)
  # ../../lib is for torch.utils.cmake_prefix_path, which ends in share/cmake.
  find_library(FUSEKIT_TORCH_CPU_LIBRARY torch_cpu NO_DEFAULT_PATH VALIDATOR _fusekit_validate_torch
    PATHS ${TORCH_INSTALL_PREFIX} ${CMAKE_PREFIX_PATH} ${from_environment} ${ARGN} ${pytorch}
    PATH_SUFFIXES lib ../../lib)
endfunction()

function(fusekit_locate_nvcc)
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
endfunction()

# Sets FUSEKIT_CUTLASS_INCLUDE_DIR.
function(fusekit_locate_cutlass)
  if(NOT EXISTS "${FUSEKIT_CUTLASS_INCLUDE_DIR}")
    unset(FUSEKIT_CUTLASS_INCLUDE_DIR CACHE)
  endif()
  find_path(FUSEKIT_CUTLASS_INCLUDE_DIR cute/arch/mma_sm90_gmma.hpp
    PATHS ${FUSEKIT_DEPS_DIR}/cutlass/cutlass_library/source PATH_SUFFIXES include)
endfunction()
