if(NOT FUSEKIT_BUILD_DRIVER)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(NOT FUSEKIT_WITH_CUDA)
  list(FILTER sources EXCLUDE REGEX "_cuda_test\\.cpp$")
endif()

# The flags of the driver's precompiled header.
set(as_precompiled -fPIC $<$<CONFIG:Release>:-O1> $<$<BOOL:${FUSEKIT_WITH_CUDA}>:-DFUSEKIT_WITH_CUDA>)

add_executable(fusekit_driver_tests ${sources})
target_link_libraries(fusekit_driver_tests PRIVATE
  fusekit::driver fusekit_test_support GTest::gmock GTest::gtest_main $<TARGET_NAME_IF_EXISTS:CUDA::cudart>)
target_compile_definitions(fusekit_driver_tests PRIVATE FUSEKIT_CONFIGS="${PROJECT_SOURCE_DIR}/configs")
target_compile_options(fusekit_driver_tests PRIVATE ${as_precompiled})
target_precompile_headers(fusekit_driver_tests REUSE_FROM fusekit_run)
add_dependencies(fusekit_driver_tests fusekit_driver)
fusekit_enable_warnings(fusekit_driver_tests)
fusekit_unity_build(fusekit_driver_tests)
gtest_discover_tests(fusekit_driver_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

# What needs a process of its own is tested from Python, through the program and these plug-ins.
file(GLOB plugins CONFIGURE_DEPENDS plugins/*.cpp)
foreach(source IN LISTS plugins)
  cmake_path(GET source STEM name)
  add_library(plugin_${name} MODULE ${source})
  set_target_properties(plugin_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(plugin_${name} PRIVATE fusekit::driver)
  target_compile_options(plugin_${name} PRIVATE ${as_precompiled})
  target_precompile_headers(plugin_${name} REUSE_FROM fusekit_run)
  fusekit_enable_warnings(plugin_${name})
endforeach()

file(GLOB suites CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS suites)
  cmake_path(GET file STEM suite)
  string(REPLACE test_ driver. name ${suite})
  if(suite MATCHES "^test_python")
    fusekit_python_test(${name} MODULES ${suite})
  else()
    add_test(NAME ${name} COMMAND python3 -B -m unittest --verbose ${suite}
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  endif()
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "FUSEKIT_DRIVER=$<TARGET_FILE:fusekit_driver>;FUSEKIT_PLUGINS=${CMAKE_CURRENT_BINARY_DIR}")
endforeach()
