# What keeps the build short: ccache, and unity builds. Precompiled headers are set where their targets are.

find_program(FUSEKIT_CCACHE ccache)
if(FUSEKIT_CCACHE AND PROJECT_IS_TOP_LEVEL)
  # Without this sloppiness, ccache passes over every file that uses a precompiled header.
  set(_ccache ${CMAKE_COMMAND} -E env CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_ctime,include_file_mtime
    ${FUSEKIT_CCACHE})
  foreach(language IN ITEMS CXX CUDA)
    if(NOT DEFINED CMAKE_${language}_COMPILER_LAUNCHER)
      set(CMAKE_${language}_COMPILER_LAUNCHER ${_ccache})
    endif()
  endforeach()
endif()

# fusekit_unity_build(TARGET): compiles the target's sources as one file, so that library templates are
# instantiated once. Two sources of the target must not define the same name, even in an unnamed namespace.
function(fusekit_unity_build target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

  # This twin is never built, and only gives clang-tidy and editors a compile command for each source.
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    get_source_file_property(stands_alone ${source} SKIP_UNITY_BUILD_INCLUSION)
    if(stands_alone)
      list(REMOVE_ITEM sources ${source})
    endif()
  endforeach()
  add_library(${target}_sources OBJECT EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(${target}_sources PRIVATE $<GENEX_EVAL:$<TARGET_PROPERTY:${target},LINK_LIBRARIES>>)
  foreach(property IN ITEMS COMPILE_DEFINITIONS COMPILE_OPTIONS INCLUDE_DIRECTORIES)
    set_property(TARGET ${target}_sources PROPERTY ${property} $<TARGET_PROPERTY:${target},${property}>)
  endforeach()
endfunction()
