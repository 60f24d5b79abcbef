option(FUSEKIT_SANITIZE "Build the host code with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(FUSEKIT_SANITIZE)
  set(_flags -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${_flags}>")
  add_link_options(${_flags})
endif()
