# Defines fusekit::torch, and sets FUSEKIT_TORCH_HAS_CUDA.
#
# find_package(Torch) is not used. That package stops when a CUDA build of LibTorch meets a machine without
# a toolkit, and overrides the project's GPU architectures.

include(${CMAKE_CURRENT_LIST_DIR}/Locate.cmake)
fusekit_locate_torch(${FUSEKIT_DEPS_DIR}/python/torch)
if(NOT FUSEKIT_TORCH_CPU_LIBRARY)
  message(FATAL_ERROR "fusekit needs LibTorch: put it on CMAKE_PREFIX_PATH, install PyTorch, or run scripts/setup")
endif()
cmake_path(NORMAL_PATH FUSEKIT_TORCH_CPU_LIBRARY OUTPUT_VARIABLE _torch_cpu)
cmake_path(GET _torch_cpu PARENT_PATH FUSEKIT_TORCH_LIBRARY_DIR)
cmake_path(GET FUSEKIT_TORCH_LIBRARY_DIR PARENT_PATH FUSEKIT_TORCH_ROOT)
fusekit_read_torch_version(FUSEKIT_TORCH_VERSION ${FUSEKIT_TORCH_CPU_LIBRARY})

set(_libraries torch torch_cpu c10)
set(FUSEKIT_TORCH_HAS_CUDA OFF)
if(EXISTS ${FUSEKIT_TORCH_LIBRARY_DIR}/libtorch_cuda.so)
  set(FUSEKIT_TORCH_HAS_CUDA ON)
  list(APPEND _libraries torch_cuda c10_cuda)
endif()
list(TRANSFORM _libraries REPLACE ".+" "${FUSEKIT_TORCH_LIBRARY_DIR}/lib\\0.so")

add_library(fusekit::torch INTERFACE IMPORTED GLOBAL)
target_include_directories(fusekit::torch INTERFACE
  ${FUSEKIT_TORCH_ROOT}/include ${FUSEKIT_TORCH_ROOT}/include/torch/csrc/api/include)
# LibTorch's backends register themselves when loaded, so the linker must keep even unreferenced libraries.
# libstdc++ goes first because libtorch.so exports a broken copy of std::filesystem, whose remove_all crashes.
target_link_libraries(fusekit::torch INTERFACE -Wl,--push-state,--no-as-needed,-lstdc++ ${_libraries} -Wl,--pop-state)
