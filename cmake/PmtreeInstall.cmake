# Installs the library with its CMake and pkg-config files. Both find the tree from their own place, so it can be moved.

include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/pmtree)
get_target_property(PMTREE_LIBRARY_TYPE pmtree TYPE)

install(TARGETS pmtree EXPORT pmtree INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET pmtree_shared)
  install(TARGETS pmtree_shared EXPORT pmtree INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endif()
if(TARGET pmtree_so1)
  install(TARGETS pmtree_so1 LIBRARY NAMELINK_SKIP)
endif()
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/pmtree RENAME copyright)
install(EXPORT pmtree NAMESPACE pmtree:: FILE pmtree-targets.cmake DESTINATION ${package_dir})

# For PMTREE_FROM_SOURCE.
get_target_property(PMTREE_SOURCES pmtree SOURCES)
install(DIRECTORY src/c_api src/layers src/system DESTINATION ${CMAKE_INSTALL_DATADIR}/pmtree/src)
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
  cmake/PmtreeOptimization.cmake
  DESTINATION ${package_dir}
)

# Installs `name`.pc, for a library of the given type in a subfolder of the library folder, or in that itself.
function(pmtree_install_pkg_config name type subfolder)
  # A static library passes its dependencies on even without `pkg-config --static`, as there is no other to choose.
  set(dependencies "-lpmemobj -lpmem -lnuma -lstdc++ -lm")
  if(type STREQUAL "STATIC_LIBRARY")
    set(PMTREE_PC_LIBS " ${dependencies}")
  else()
    set(PMTREE_PC_LIBS_PRIVATE " ${dependencies}")
  endif()
  set(PMTREE_PC_SUBFOLDER "${subfolder}")
  file(RELATIVE_PATH PMTREE_PC_TO_INCLUDE ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/pmtree.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

if(TARGET pmtree_shared)
  # The linker would prefer the shared library, and a program that ran by itself would then need the loader to find
  # that. So pmtree.pc names a folder that has only the archive, which more build tools follow than -l:libpmtree.a.
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/static)
  file(CREATE_LINK ../../libpmtree.a ${PROJECT_BINARY_DIR}/static/libpmtree.a SYMBOLIC)
  install(FILES ${PROJECT_BINARY_DIR}/static/libpmtree.a DESTINATION ${CMAKE_INSTALL_LIBDIR}/pmtree/static)
  pmtree_install_pkg_config(pmtree STATIC_LIBRARY /pmtree/static)
else()
  pmtree_install_pkg_config(pmtree ${PMTREE_LIBRARY_TYPE} "")
endif()
if(TARGET pmtree_shared OR PMTREE_LIBRARY_TYPE STREQUAL "SHARED_LIBRARY")
  pmtree_install_pkg_config(pmtree-shared SHARED_LIBRARY "")
endif()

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
  if(BUILD_SHARED_LIBS OR TARGET pmtree_shared)
    set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  endif()
  include(CPack)
endif()
