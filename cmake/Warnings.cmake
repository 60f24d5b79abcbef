# fusekit_enable_warnings(TARGET): the warnings that fusekit's own code is held to.
# A kernel that spills registers or uses local memory is a warning too.

function(fusekit_enable_warnings target)
  set(cxx -Wall -Wextra -Wshadow)
  set(cuda -Xcompiler=-Wall,-Wextra -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
  # GCC 13 sees an overrun in the vector<bool> of every torch::autograd::Function::apply, where there is none.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    list(APPEND cxx -Wno-array-bounds -Wno-stringop-overflow)
  endif()
  if(FUSEKIT_WARNINGS_AS_ERRORS)
    list(APPEND cxx -Werror)
    list(APPEND cuda -Werror=all-warnings -Xcompiler=-Werror)
  endif()
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${cxx}>" "$<$<COMPILE_LANGUAGE:CUDA>:${cuda}>")
endfunction()
