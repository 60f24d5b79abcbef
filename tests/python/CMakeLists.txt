foreach(device IN ITEMS cpu cuda)
  fusekit_python_test(python.${device} ENVIRONMENT FUSEKIT_DEVICE=set:${device}
    # Inductor's cache would otherwise outlive a change to a Meta kernel or a backward.
    TORCHINDUCTOR_FORCE_DISABLE_CACHES=set:1)
endforeach()
fusekit_needs_gpu(python.cuda)
