# cmake --install and cpack: the library, its headers, find_package(fusekit), the driver with its headers and configs.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# LibTorch is not copied. Installed binaries search LD_LIBRARY_PATH, and then LibTorch's folder at build time.
# In a wheel they need neither, since Python has loaded LibTorch, whose folder at build time may have been temporary.
set(_torch_rpath ${FUSEKIT_TORCH_LIBRARY_DIR})
set(_use_link_path ON)
if(SKBUILD AND PROJECT_IS_TOP_LEVEL)
  set(_torch_rpath "")
  set(_use_link_path OFF)
endif()
set_target_properties(fusekit PROPERTIES INSTALL_RPATH "${_torch_rpath}" INSTALL_RPATH_USE_LINK_PATH ${_use_link_path})
install(TARGETS fusekit EXPORT fusekit INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ops/fusekit.h TYPE INCLUDE)
install(DIRECTORY ops/fusekit TYPE INCLUDE)

set(_package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/fusekit)
configure_file(cmake/fusekit-config.cmake.in package/fusekit-config.cmake @ONLY)
write_basic_package_version_file(package/fusekit-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT fusekit NAMESPACE fusekit:: FILE fusekit-targets.cmake DESTINATION ${_package_dir})
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${_package_dir})
install(FILES cmake/LibTorch.cmake cmake/Locate.cmake DESTINATION ${_package_dir})

if(TARGET fusekit_driver)
  file(RELATIVE_PATH _bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(fusekit_driver PROPERTIES
    INSTALL_RPATH "$ORIGIN/${_bin_to_lib};${FUSEKIT_TORCH_LIBRARY_DIR}" INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS fusekit_driver)

  set(_driver_headers ${CMAKE_INSTALL_INCLUDEDIR}/fusekit/driver)
  set_target_properties(fusekit_driver_library PROPERTIES
    INSTALL_RPATH "$ORIGIN;${_torch_rpath}" INSTALL_RPATH_USE_LINK_PATH ${_use_link_path})
  install(TARGETS fusekit_driver_library EXPORT fusekit INCLUDES DESTINATION ${_driver_headers})
  install(FILES app/fusekit/driver.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/fusekit)
  install(FILES ${PROJECT_BINARY_DIR}/app/run/plugin_stamp.h DESTINATION ${_driver_headers}/run)
  foreach(header IN LISTS FUSEKIT_DRIVER_HEADERS)
    cmake_path(GET header PARENT_PATH _folder)
    install(FILES app/${header} DESTINATION ${_driver_headers}/${_folder})
  endforeach()
  install(DIRECTORY configs schema DESTINATION ${CMAKE_INSTALL_DATADIR}/fusekit)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME fusekit-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_STRIP_FILES ON)
  set(CPACK_SOURCE_GENERATOR "") # A source archive would take in .deps; git archive does not.
  include(CPack)
endif()
