# Installs the library with its CMake and pkg-config files. Both find the tree from their own place, so it can be moved.

include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/pmtree)
get_target_property(PMTREE_LIBRARY_TYPE pmtree TYPE)

install(TARGETS pmtree EXPORT pmtree INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET pmtree_so1)
  install(TARGETS pmtree_so1 LIBRARY NAMELINK_SKIP)
endif()
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/pmtree RENAME copyright)
install(EXPORT pmtree NAMESPACE pmtree:: FILE pmtree-targets.cmake DESTINATION ${package_dir})

# For PMTREE_FROM_SOURCE.
get_target_property(PMTREE_SOURCES pmtree SOURCES)
install(DIRECTORY src/layers src/system DESTINATION ${CMAKE_INSTALL_DATADIR}/pmtree/src)
install(FILES src/c_api.cpp DESTINATION ${CMAKE_INSTALL_DATADIR}/pmtree/src)
set(full_package_dir ${CMAKE_INSTALL_FULL_LIBDIR}/cmake/pmtree)
file(RELATIVE_PATH PMTREE_PACKAGE_TO_SOURCES ${full_package_dir} ${CMAKE_INSTALL_FULL_DATADIR}/pmtree/src)
file(RELATIVE_PATH PMTREE_PACKAGE_TO_INCLUDE ${full_package_dir} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/pmtree-source.cmake.in pmtree-source.cmake @ONLY)

configure_file(cmake/pmtree-config.cmake.in pmtree-config.cmake @ONLY)
# Source that was written for one release builds with every later one.
write_basic_package_version_file(pmtree-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES
  ${PROJECT_BINARY_DIR}/pmtree-config.cmake
  ${PROJECT_BINARY_DIR}/pmtree-config-version.cmake
  ${PROJECT_BINARY_DIR}/pmtree-source.cmake
  cmake/FindNUMA.cmake
  cmake/FindPMDK.cmake
  cmake/FindXXHashHeader.cmake
  DESTINATION ${package_dir}
)

# A static library passes its dependencies on even without `pkg-config --static`, as there is no other to choose.
set(dependencies "-lpmemobj -lpmem -lnuma -lstdc++ -lm")
if(PMTREE_LIBRARY_TYPE STREQUAL "STATIC_LIBRARY")
  set(PMTREE_PC_LIBS " ${dependencies}")
else()
  set(PMTREE_PC_LIBS_PRIVATE " ${dependencies}")
endif()
file(RELATIVE_PATH PMTREE_PC_TO_INCLUDE ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/pmtree.pc.in pmtree.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/pmtree.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  if(BUILD_SHARED_LIBS AND NOT DEFINED CMAKE_INSTALL_RPATH)
    file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
    set(CMAKE_INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
  endif()

  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The pmtree maintainers")
  set(CPACK_PACKAGE_DESCRIPTION "The C++20 and C library with its headers, and the programs that were built with it.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libpmemobj-dev, libpmem-dev, libnuma-dev")
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ${BUILD_SHARED_LIBS})
  include(CPack)
endif()
