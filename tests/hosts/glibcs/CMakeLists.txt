# Some of the hosts again, for each glibc that scripts/install-versions has installed. They are
# compiled once and linked against the oldest, and name that glibc's loader and libraries. So they
# need no launcher or variable, and the programs that they start run on the system's own.
# The sources in this folder are built in no other way.
set(programs churn contract counted deferring early endings family first_thread forced
    jemalloc_counters loader mapping odd_stacks on_demand operations operators own_locks
    second_arena signals sizes surroundings threads unwrapped glibcs/fork_handlers glibcs/registers
    glibcs/unthreaded)
set(libraries libcounting libearly libopener libplugin libthrowing glibcs/libasking
    glibcs/libthreaded)

set(versions $ENV{XDG_CACHE_HOME})
if(NOT versions)
    set(versions $ENV{HOME}/.cache)
endif()
string(APPEND versions /heapjam)
file(GLOB sysroot CONFIGURE_DEPENDS ${versions}/glibc-2.28/*/sysroot)
file(GLOB cxx_library CONFIGURE_DEPENDS ${versions}/libstdc++/lib/libstdc++.so.6)

foreach(version ${other_glibcs})
    set(root ${versions}/glibc-${version})
    file(GLOB found CONFIGURE_DEPENDS ${root}/*/sysroot/lib64/ld-linux* ${root}/lib/*/ld-linux*
         ${root}/usr/lib/*/ld-linux*)
    if(NOT HEAPJAM_ALL_TESTS)
        leave_out_host(libc-${version} "only scripts/test --all builds the hosts for other glibcs")
    elseif(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 OR NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
        leave_out_host(libc-${version} "the hosts for other glibcs need gcc and g++ on x86-64")
    elseif(NOT found OR NOT sysroot OR NOT cxx_library)
        leave_out_host(libc-${version}
                       "glibc-${version} is not installed: run scripts/install-versions")
    else()
        list(GET found 0 loader_${version})
        list(APPEND installed ${version})
    endif()
endforeach()
if(NOT installed)
    return()
endif()

# The compiler would look in the system's folders first.
add_compile_options(--sysroot=${sysroot} -include ${CMAKE_CURRENT_SOURCE_DIR}/missing.h)
add_link_options(--sysroot=${sysroot} -B${sysroot}/usr/lib64 -L${sysroot}/usr/lib64
    -L${versions}/libstdc++/lib LINKER:-rpath-link,${sysroot}/lib64)
# Unlike DT_RUNPATH, DT_RPATH also serves what the preloaded libraries need.
add_link_options(LINKER:--disable-new-dtags,--as-needed)

add_library(host-support-for-glibcs STATIC ${support_sources})
target_link_libraries(host-support-for-glibcs PUBLIC pthread dl rt)

# The target hosts-VERSION builds all of one glibc's, in ../../hosts-VERSION.
function(link_host name source version)
    set(loader ${loader_${version}})
    set(target host-${name}-${version})
    if(name MATCHES "^lib")
        add_library(${target} SHARED)
    else()
        add_executable(${target})
        target_link_options(${target} PRIVATE
            LINKER:--export-dynamic-symbol=malloc_conf,--dynamic-linker=${loader})
    endif()
    get_filename_component(glibc ${loader} DIRECTORY)
    set(folder ${PROJECT_BINARY_DIR}/tests/hosts-${version})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} PREFIX ""
        RUNTIME_OUTPUT_DIRECTORY ${folder} LIBRARY_OUTPUT_DIRECTORY ${folder}
        BUILD_RPATH "$ORIGIN;${glibc};${versions}/libstdc++/lib")
    read_directive(links ${source} Link)
    list(TRANSFORM links REPLACE "^lib.*" "host-\\0-${version}")
    target_link_libraries(${target} PRIVATE objects-${name} host-support-for-glibcs ${links})
    if("-fno-pie" IN_LIST ARGN)
        target_link_options(${target} PRIVATE -no-pie LINKER:-z,dynamic-undefined-weak)
    endif()
    if(NOT TARGET hosts-${version})
        add_custom_target(hosts-${version})
    endif()
    add_dependencies(hosts-${version} ${target})
endfunction()

# Further arguments are compiler options.
function(add_host_for_glibcs name stem)
    file(GLOB source ${PROJECT_SOURCE_DIR}/tests/hosts/${stem}.c*)
    add_library(objects-${name} OBJECT ${source})
    read_directive(options ${source} Compile)
    target_compile_options(objects-${name} PRIVATE ${options} ${ARGN})
    if("-fno-pie" IN_LIST ARGN)
        set_target_properties(objects-${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
    endif()
    foreach(version ${installed})
        link_host(${name} ${source} ${version} ${ARGN})
    endforeach()
endfunction()

foreach(stem ${programs} ${libraries})
    get_filename_component(name ${stem} NAME)
    add_host_for_glibcs(${name} ${stem})
endforeach()
add_host_for_glibcs(forced-fp forced -fno-omit-frame-pointer)
add_host_for_glibcs(odd_stacks-no-pie odd_stacks -fno-pie)
add_host_for_glibcs(libplugin-twin libplugin -DNAME=in_twin -DFRAME_BYTES=4096)
