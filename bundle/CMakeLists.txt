# With HEAPJAM_BUNDLE, the command is static and libunwind is installed beside the libraries, so an
# installed tree needs only the host's glibc. These files are compiled either way, to be checked.
add_library(bundle OBJECT debuginfod.c no_loading.c)
target_link_libraries(bundle PRIVATE report_dependencies)
add_library(elfutils_trees STATIC elfutils_trees.c)
if(NOT HEAPJAM_BUNDLE)
    return()
endif()

# An object comes before libreport.a, so its debuginfod_fetch() is the one that is used.
target_link_libraries(heapjam_program PRIVATE bundle)
# An archive after libdw.a, so it is used only where that lacks the functions.
set_property(TARGET PkgConfig::REPORT_PACKAGES APPEND PROPERTY INTERFACE_LINK_LIBRARIES
             elfutils_trees)
set(replaced dlopen __libc_dlopen_mode getpwnam_r getpwuid getpwuid_r)
list(TRANSFORM replaced PREPEND LINKER:--wrap=)
# scripts/bundle reads the map, to learn whose licences apply.
target_link_options(heapjam_program PRIVATE
                    -static-pie ${replaced} LINKER:-Map=${PROJECT_BINARY_DIR}/heapjam.map)

get_filename_component(libunwind ${CMAKE_SYSROOT}${LIBUNWIND_LIBDIR}/${libunwind_name} REALPATH)
install(FILES ${libunwind} RENAME ${bundled_libunwind} TYPE LIB)
