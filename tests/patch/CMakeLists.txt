# These tests need Transformers, PEFT and Accelerate, and the pretrained ones a download. They skip without.
function(patch_test name device)
  fusekit_python_test(patch.${name} MODULES ${ARGN}
    ENVIRONMENT PYTHONPATH=path_list_prepend:${PROJECT_SOURCE_DIR}/tests/python FUSEKIT_DEVICE=set:${device})
  set_tests_properties(patch.${name} PROPERTIES SKIP_REGULAR_EXPRESSION "skipped 'needs ")
endfunction()

foreach(device IN ITEMS cpu cuda)
  patch_test(${device} ${device} test_families test_obstacles test_logits test_training)
endforeach()
fusekit_needs_gpu(patch.cuda)
foreach(model IN ITEMS smollm2 gpt2)
  patch_test(${model} cpu test_pretrained.Pretrained.test_${model})
endforeach()
