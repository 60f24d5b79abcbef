# fusekit_python_test(NAME [MODULES MODULE...] [ENVIRONMENT MODIFICATION...]): runs unittest in the current folder, with
# the build's Python package and the PyTorch that it was built against. With a bare LibTorch the test shows as not run.
function(fusekit_python_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "MODULES;ENVIRONMENT")
  cmake_path(GET FUSEKIT_TORCH_ROOT PARENT_PATH site_packages)
  add_test(NAME ${name} COMMAND python3 -m unittest --verbose ${arg_MODULES}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  # Tests run side by side, so each takes one thread. Cached bytecode halves the time of every import of PyTorch.
  list(APPEND arg_ENVIRONMENT OMP_NUM_THREADS=set:1
    PYTHONDONTWRITEBYTECODE=unset: PYTHONPYCACHEPREFIX=set:${PROJECT_BINARY_DIR}/pycache
    PYTHONPATH=path_list_prepend:${site_packages} PYTHONPATH=path_list_prepend:${PROJECT_BINARY_DIR}/python)
  # CTest starts the costliest tests first.
  set_tests_properties(${name} PROPERTIES ENVIRONMENT_MODIFICATION "${arg_ENVIRONMENT}" COST 100)
  if(NOT EXISTS ${FUSEKIT_TORCH_ROOT}/__init__.py OR FUSEKIT_SANITIZE OR NOT PROJECT_IS_TOP_LEVEL)
    set_tests_properties(${name} PROPERTIES DISABLED ON)
  endif()
endfunction()

function(fusekit_needs_gpu name)
  set_tests_properties(${name} PROPERTIES LABELS gpu SKIP_REGULAR_EXPRESSION "skipped 'needs ")
  if(NOT FUSEKIT_WITH_CUDA)
    set_tests_properties(${name} PROPERTIES DISABLED ON)
  endif()
endfunction()
