# NAME.c or NAME.cpp becomes the program NAME, and libNAME.c or libNAME.cpp becomes libNAME.so. All
# are optimised and lack frame pointers, like a distribution's binaries, and may use support/.
# Lines in a file's opening comment add to that:
#    * Compile: -fno-inline        compiler options
#    * Link: libother -rdynamic    other hosts, libraries and linker options
add_compile_options(-O2 -g -fno-builtin -fomit-frame-pointer -UNDEBUG)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_BUILD_RPATH "$ORIGIN")

file(GLOB support_sources CONFIGURE_DEPENDS ../support/*.c)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
    add_compile_options(-mbranch-protection=standard)
    list(FILTER support_sources EXCLUDE REGEX "/step\\.c$")
    set(single_stepped stepping short_waits short_waits-embedded)
endif()
add_library(host-support STATIC ${support_sources})
target_link_libraries(host-support PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

# The target is host-NAME. Further arguments are compiler options.
function(add_host name source)
    set(target host-${name})
    if(name MATCHES "^lib")
        add_library(${target} SHARED ${source})
    else()
        add_executable(${target} ${source})
        target_link_options(${target} PRIVATE LINKER:--export-dynamic-symbol=malloc_conf)
    endif()
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} PREFIX "")
    read_directive(options ${source} Compile)
    read_directive(links ${source} Link)
    list(TRANSFORM links REPLACE "^lib" "host-lib")
    target_compile_options(${target} PRIVATE ${options} ${ARGN})
    target_link_libraries(${target} PRIVATE host-support ${links})
    if(name IN_LIST single_stepped)
        set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
        leave_out_host(${name} "a program on this CPU can't step through its own instructions")
    endif()
endfunction()

# host() in harness.py skips the tests that need such a host, and gives this reason.
set(left_out ${CMAKE_CURRENT_BINARY_DIR}/left-out)
file(REMOVE_RECURSE ${left_out})
function(leave_out_host name reason)
    file(WRITE ${left_out}/${name} "${reason}")
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.c *.cpp)
foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    if(source MATCHES "\\.cpp$" AND NOT CMAKE_CXX_COMPILER)
        leave_out_host(${name} "a C++ compiler is not installed")
    else()
        add_host(${name} ${source})
    endif()
endforeach()

add_host(forced-fp forced.c -fno-omit-frame-pointer)
add_host(odd_stacks-no-pie odd_stacks.c)
set_target_properties(host-odd_stacks-no-pie PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_compile_options(host-odd_stacks-no-pie PRIVATE -fno-pie)
target_link_options(host-odd_stacks-no-pie PRIVATE -no-pie LINKER:-z,dynamic-undefined-weak)
add_host(forced-own-malloc forced.c)
target_sources(host-forced-own-malloc PRIVATE libbump.c)
add_host(forced-linked forced.c)
target_link_libraries(host-forced-linked PRIVATE libheapjam)
add_host(libplugin-twin libplugin.c -DNAME=in_twin -DFRAME_BYTES=4096)
add_dependencies(host-short_waits libheapjam-bench)

add_subdirectory(glibcs)
add_subdirectory(musl)

find_library(JEMALLOC_ARCHIVE libjemalloc_pic.a)
if(NOT JEMALLOC_ARCHIVE)
    foreach(name embedded embedded-prefixed short_waits-embedded)
        leave_out_host(${name} "libjemalloc_pic.a is not installed")
    endforeach()
    return()
endif()

add_host(embedded own_locks.c)
target_link_libraries(host-embedded PRIVATE ${JEMALLOC_ARCHIVE} m)
target_link_options(host-embedded PRIVATE LINKER:--undefined=mallctl)
add_host(short_waits-embedded short_waits.c)
target_link_libraries(host-short_waits-embedded PRIVATE ${JEMALLOC_ARCHIVE} m)
target_link_options(host-short_waits-embedded PRIVATE LINKER:--undefined=mallctl)

# As Rust programs have it: jemalloc under other names, beside glibc's malloc.
set(public_names
    malloc calloc realloc free posix_memalign aligned_alloc memalign valloc malloc_usable_size
    mallocx rallocx xallocx sallocx dallocx sdallocx nallocx mallctl mallctlnametomib mallctlbymib
    malloc_stats_print malloc_conf malloc_message)
list(TRANSFORM public_names REPLACE ".+" "\\0=_rjem_\\0" OUTPUT_VARIABLE renamings)
list(TRANSFORM renamings PREPEND --redefine-sym= OUTPUT_VARIABLE objcopy_options)
set(prefixed_archive ${CMAKE_CURRENT_BINARY_DIR}/libjemalloc-prefixed.a)
add_custom_command(OUTPUT ${prefixed_archive} DEPENDS ${JEMALLOC_ARCHIVE}
    COMMAND ${CMAKE_OBJCOPY} ${objcopy_options} ${JEMALLOC_ARCHIVE} ${prefixed_archive})
add_host(embedded-prefixed own_locks.c)
target_sources(host-embedded-prefixed PRIVATE ../support/force.c ${prefixed_archive})
target_compile_definitions(host-embedded-prefixed PRIVATE ${renamings})
target_link_libraries(host-embedded-prefixed PRIVATE ${prefixed_archive} m)
