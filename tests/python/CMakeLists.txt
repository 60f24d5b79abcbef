# The tests need the PyTorch that the library was built against. With a bare LibTorch they show as not run.
cmake_path(GET FUSEKIT_TORCH_ROOT PARENT_PATH site_packages)

foreach(device IN ITEMS cpu cuda)
  add_test(NAME python.${device} COMMAND python3 -B -m unittest --verbose WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set(environment
    FUSEKIT_DEVICE=set:${device}
    FUSEKIT_LIBRARY=set:$<TARGET_FILE:fusekit>
    PYTHONPATH=path_list_prepend:${site_packages}
    # Inductor's cache would otherwise outlive a change to a Meta kernel or a backward.
    TORCHINDUCTOR_FORCE_DISABLE_CACHES=set:1)
  set_tests_properties(python.${device} PROPERTIES ENVIRONMENT_MODIFICATION "${environment}")
  if(NOT EXISTS ${FUSEKIT_TORCH_ROOT}/__init__.py OR FUSEKIT_SANITIZE OR (device STREQUAL cuda AND NOT FUSEKIT_WITH_CUDA))
    set_tests_properties(python.${device} PROPERTIES DISABLED ON)
  endif()
endforeach()
set_tests_properties(python.cuda PROPERTIES LABELS gpu SKIP_REGULAR_EXPRESSION "skipped 'needs a GPU'")
