# What the comparison with the Python-only peers can show without a GPU. All but test_scoring.py need the PyTorch
# that the library was built against.
cmake_path(GET FUSEKIT_TORCH_ROOT PARENT_PATH site_packages)
set(environment
  FUSEKIT_LIBRARY=set:$<TARGET_FILE:fusekit>
  PYTHONPATH=path_list_prepend:${site_packages}
  PYTHONPATH=path_list_prepend:${PROJECT_SOURCE_DIR})

foreach(suite IN ITEMS scoring cases cublaslt)
  add_test(NAME bench.${suite} COMMAND python3 -B -m unittest --verbose test_${suite}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(bench.${suite} PROPERTIES ENVIRONMENT_MODIFICATION "${environment}")
endforeach()
if(NOT EXISTS ${FUSEKIT_TORCH_ROOT}/__init__.py OR FUSEKIT_SANITIZE)
  set_tests_properties(bench.cases bench.cublaslt PROPERTIES DISABLED ON)
endif()
