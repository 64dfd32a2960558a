# What `cmake --install` and `cpack` make. The program and the libraries find each other by relative
# paths, so an installed tree works under any prefix and can be moved.
file(RELATIVE_PATH bindir_to_libdir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
target_compile_definitions(report_dependencies INTERFACE
                           HEAPJAM_BINDIR_TO_LIBDIR="${bindir_to_libdir}")

install(TARGETS heapjam_program libheapjam libheapjam-attach libheapjam-release-stack)
install(FILES docs/heapjam.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES report/heapjam.bash RENAME heapjam
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES LICENSE RENAME copyright DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR} PATTERN heapjam.1 EXCLUDE)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The heapjam authors")
set(CPACK_PACKAGE_DESCRIPTION
    "Preloaded into an unmodified program, heapjam records every wait for a lock of
glibc's malloc, jemalloc or tcmalloc, with its stack and the lock's holder.")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# The library loads libunwind at run time, which dpkg-shlibdeps can't see.
set(CPACK_DEBIAN_PACKAGE_DEPENDS libunwind8)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libc6-dbg, libjemalloc2, libtcmalloc-minimal4")
include(CPack)
