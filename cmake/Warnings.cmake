# fusekit_enable_warnings(TARGET): the warnings that fusekit's own code is held to.
# A kernel that spills registers or uses local memory is a warning too, in a build for the architectures whose register
# budgets the kernels are tuned to. Elsewhere a few spilled bytes should not stop a user's build.

function(fusekit_enable_warnings target)
  set(cxx -Wall -Wextra -Wshadow)
  set(cuda -Xcompiler=-Wall,-Wextra)
  if(FUSEKIT_CUDA_ARCHITECTURES MATCHES "^((80|90a);?)+$")
    list(APPEND cuda -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
  endif()
  if(FUSEKIT_WARNINGS_AS_ERRORS)
    list(APPEND cxx -Werror)
    list(APPEND cuda -Werror=all-warnings -Xcompiler=-Werror)
  endif()
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${cxx}>" "$<$<COMPILE_LANGUAGE:CUDA>:${cuda}>")
endfunction()
