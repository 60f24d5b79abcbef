# For scripts/wheel: a project that compiles nothing, and installs what the build in FUSEKIT_BUILD_DIR has compiled.
cmake_minimum_required(VERSION 3.25)
project(fusekit_wheel LANGUAGES NONE)

install(SCRIPT ${FUSEKIT_BUILD_DIR}/cmake_install.cmake ALL_COMPONENTS)
