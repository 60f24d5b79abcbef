# fusekit_enable_warnings(TARGET): the warnings that fusekit's own code is held to.
# A kernel that spills registers or uses local memory is a warning too.

function(fusekit_enable_warnings target)
  set(cxx -Wall -Wextra -Wshadow)
  set(cuda -Xcompiler=-Wall,-Wextra -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
  if(FUSEKIT_WARNINGS_AS_ERRORS)
    list(APPEND cxx -Werror)
    list(APPEND cuda -Werror=all-warnings -Xcompiler=-Werror)
  endif()
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${cxx}>" "$<$<COMPILE_LANGUAGE:CUDA>:${cuda}>")
endfunction()
