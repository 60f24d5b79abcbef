# These tests need Transformers, PEFT and Accelerate, and the pretrained ones a download. They skip without.
set(shared PYTHONPATH=path_list_prepend:${PROJECT_SOURCE_DIR}/tests/python)
foreach(device IN ITEMS cpu cuda)
  fusekit_python_test(patch.${device} MODULES test_families test_obstacles test_logits test_training
    ENVIRONMENT ${shared} FUSEKIT_DEVICE=set:${device})
endforeach()
fusekit_python_test(patch.pretrained MODULES test_pretrained ENVIRONMENT ${shared})
fusekit_needs_gpu(patch.cuda)
set_property(TEST patch.cpu patch.cuda patch.pretrained APPEND PROPERTY SKIP_REGULAR_EXPRESSION "skipped 'needs ")
