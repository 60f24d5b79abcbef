# A file's name says where it is built: *.cpp always, *_cuda.cpp and *.cu with CUDA,
# and *_sm90.cu for Hopper alone.
file(GLOB_RECURSE host_sources CONFIGURE_DEPENDS *.cpp)
if(NOT FUSEKIT_WITH_CUDA)
  list(FILTER host_sources EXCLUDE REGEX "_cuda\\.cpp$")
endif()

add_library(fusekit SHARED ${host_sources})
add_library(fusekit::fusekit ALIAS fusekit)
target_include_directories(fusekit PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_compile_features(fusekit INTERFACE cxx_std_20)
target_link_libraries(fusekit PUBLIC fusekit::torch)
fusekit_enable_warnings(fusekit)

# Even with the precompiled header, every file spends seconds on LibTorch's templates. So a folder's host files compile
# as one, and must not define the same name.
target_precompile_headers(fusekit PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<common/libtorch.h$<ANGLE-R>>")
fusekit_unity_build(fusekit)
set_target_properties(fusekit PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(source IN LISTS host_sources)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME folder)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
endforeach()

# GCC 13 sees an overrun in the vector<bool> of every Function::apply, where there is none. A pragma would not
# outlast the precompiled header.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  target_compile_options(fusekit PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-Wno-array-bounds;-Wno-stringop-overflow>")
endif()

if(FUSEKIT_WITH_CUDA)
  file(GLOB_RECURSE portable_kernels CONFIGURE_DEPENDS *.cu)
  file(GLOB_RECURSE hopper_kernels CONFIGURE_DEPENDS *_sm90.cu)
  list(FILTER portable_kernels EXCLUDE REGEX "_sm90\\.cu$")
  target_sources(fusekit PRIVATE ${portable_kernels})
  set_source_files_properties(${portable_kernels} PROPERTIES COMPILE_OPTIONS "${FUSEKIT_PORTABLE_GENCODE}")

  if(FUSEKIT_HOPPER_GENCODE)
    fusekit_require_cutlass()
    include(gemm/epilogues/Instantiate.cmake)
    fusekit_instantiate_epilogues(hopper_kernels)
    target_include_directories(fusekit SYSTEM PRIVATE ${FUSEKIT_CUTLASS_INCLUDE_DIR})
    target_sources(fusekit PRIVATE ${hopper_kernels})
    set_source_files_properties(${hopper_kernels} PROPERTIES COMPILE_OPTIONS "${FUSEKIT_HOPPER_GENCODE}")
    target_compile_definitions(fusekit PRIVATE FUSEKIT_WITH_HOPPER)
  endif()

  target_compile_options(fusekit PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr -Xfatbin=-compress-all>)
  target_link_libraries(fusekit PRIVATE CUDA::cudart CUDA::cublasLt)
endif()
