pkg_check_modules(LIBUNWIND REQUIRED libunwind) # for its header: the library is loaded at run time

set(arch ${CMAKE_CURRENT_SOURCE_DIR}/arch/${CMAKE_SYSTEM_PROCESSOR})
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(FILTER sources EXCLUDE REGEX "^(arch|attach|release_stack|libc/.*/.*)/")
file(GLOB arch_sources CONFIGURE_DEPENDS ${arch}/*.[cS] libc/*/${CMAKE_SYSTEM_PROCESSOR}/*.[cS])
file(GLOB version_scripts libc/*/versions.map libc/*/${CMAKE_SYSTEM_PROCESSOR}/versions.map)
set(version_scripts ${version_scripts} CACHE INTERNAL "")
list(APPEND sources ${arch_sources})
file(GLOB release_stack_sources CONFIGURE_DEPENDS release_stack/*.c)
file(GLOB attach_sources CONFIGURE_DEPENDS attach/*.c)
file(RELATIVE_PATH libdir_to_bindir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR})

add_library(preload_options INTERFACE)
target_include_directories(preload_options INTERFACE ${arch})
target_include_directories(preload_options SYSTEM INTERFACE ${LIBUNWIND_INCLUDE_DIRS})
target_compile_definitions(preload_options INTERFACE HEAPJAM_LIBDIR_TO_BINDIR="${libdir_to_bindir}"
    HEAPJAM_LIBUNWIND_FOLDER="${LIBUNWIND_LIBDIR}")
# Optimised in every build type, since it runs inside the host's malloc. With no builtins, the
# compiler can't rewrite one allocation function as a call of another.
target_compile_options(preload_options INTERFACE
    -O2 -fPIC -fvisibility=hidden -fno-plt -fasynchronous-unwind-tables -fno-strict-aliasing
    -fno-builtin-malloc -fno-builtin-calloc -fno-builtin-realloc -fno-builtin-free)
# These would import what not every libc has.
set(any_libc -U_FORTIFY_SOURCE -fno-stack-protector)
target_compile_options(preload_options INTERFACE ${any_libc})
target_compile_options(collector PRIVATE ${any_libc})

add_library(preload OBJECT ${sources})
target_link_libraries(preload PRIVATE preload_options collector)

# The same for a host that is already running, where the loader gives it no thread-local storage.
add_library(attach_options INTERFACE)
target_compile_definitions(attach_options INTERFACE HEAPJAM_ATTACHED=1)
include(CheckCCompilerFlag)
check_c_compiler_flag("-Werror -mtls-dialect=gnu" HEAPJAM_HAS_GNU_TLS_DIALECT)
target_compile_options(attach_options INTERFACE
    $<$<BOOL:${HEAPJAM_HAS_GNU_TLS_DIALECT}>:-mtls-dialect=gnu>)
add_library(preload-attached OBJECT ${sources})
target_link_libraries(preload-attached PRIVATE preload_options attach_options collector)
set_target_properties(preload-attached PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# HEAPJAM_UNWIND=fp has to get through our own frames, but the hot wrappers leave none.
list(FILTER sources EXCLUDE REGEX "^(wrap/malloc|probes/entry_points)\\.c$")
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -fno-omit-frame-pointer)

# Or the compiler would turn the loop in memcpy() into a call of memcpy().
set_property(SOURCE base/string.c APPEND PROPERTY COMPILE_OPTIONS
    -ffreestanding -fno-lto $<$<C_COMPILER_ID:GNU>:-fno-tree-loop-distribute-patterns>)

# Some toolchains pack relocations by default, which older loaders can't load.
include(CheckLinkerFlag)
check_linker_flag(C LINKER:--fatal-warnings,-z,nopack-relative-relocs LINKER_CAN_PACK_RELOCATIONS)

function(add_preload_library name objects)
    add_library(lib${name} SHARED $<TARGET_OBJECTS:${objects}> ${ARGN})
    set_target_properties(lib${name} PROPERTIES
        OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
    target_link_libraries(lib${name} PRIVATE collector preload_options)
    foreach(script ${version_scripts})
        target_link_options(lib${name} PRIVATE LINKER:--version-script=${script})
        set_property(TARGET lib${name} APPEND PROPERTY LINK_DEPENDS ${script})
    endforeach()
    # Lazy binding would take kilobytes of the host's stack in the middle of a wait.
    target_link_options(lib${name} PRIVATE
        LINKER:--as-needed,-z,defs,-z,now,-z,relro,-z,nodelete,-Bsymbolic-functions)
    # libc/real.c changes the symbol table, which must therefore not be in an executable page.
    target_link_options(lib${name} PRIVATE LINKER:-z,separate-code)
    if(LINKER_CAN_PACK_RELOCATIONS)
        target_link_options(lib${name} PRIVATE LINKER:-z,nopack-relative-relocs)
    endif()
endfunction()

add_preload_library(heapjam preload)
add_preload_library(heapjam-release-stack preload ${release_stack_sources})
# The stub's entry points have to come first in its section.
add_preload_library(heapjam-attach preload-attached
                    arch/attach/${CMAKE_SYSTEM_PROCESSOR}.S ${attach_sources})
target_link_libraries(libheapjam-attach PRIVATE attach_options)
target_link_options(libheapjam-attach PRIVATE LINKER:--entry=attach_visit,--no-gc-sections)

# The stub runs as a copy, so the compiler may add no call or data to it.
check_c_compiler_flag("-Werror -mno-outline-atomics" HEAPJAM_HAS_OUTLINE_ATOMICS)
set_property(SOURCE attach/stub.c PROPERTY COMPILE_OPTIONS
    -Os -ffreestanding -fno-stack-protector -fno-sanitize=all -fno-profile-arcs -fno-lto
    $<$<BOOL:${HEAPJAM_HAS_OUTLINE_ATOMICS}>:-mno-outline-atomics>)
