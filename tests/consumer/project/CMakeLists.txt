# Someone else's project. It takes fusekit from an install, or from the sources or the git URL that it is given.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(FUSEKIT_FROM_FOLDER)
  add_subdirectory(${FUSEKIT_FROM_FOLDER} fusekit)
elseif(FUSEKIT_FROM_GIT)
  include(FetchContent)
  FetchContent_Declare(fusekit GIT_REPOSITORY ${FUSEKIT_FROM_GIT} GIT_TAG ${FUSEKIT_GIT_TAG})
  FetchContent_MakeAvailable(fusekit)
else()
  find_package(fusekit 0.1 REQUIRED)  # a project written for an earlier release
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE fusekit::fusekit)
