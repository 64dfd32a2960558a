# NAME.c or NAME.cpp becomes the program NAME, and libNAME.c or libNAME.cpp becomes libNAME.so. All
# are optimised and lack frame pointers, like a distribution's binaries, and may use support/.
# Lines in a file's opening comment add to that:
#    * Compile: -fno-inline        compiler options
#    * Link: libother -rdynamic    other hosts, libraries and linker options
add_compile_options(-O2 -g -fno-builtin -fomit-frame-pointer -UNDEBUG)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_BUILD_RPATH "$ORIGIN")

file(GLOB support_sources CONFIGURE_DEPENDS ../support/*.c)
add_library(host-support STATIC ${support_sources})
target_link_libraries(host-support PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

function(read_directive variable source directive)
    file(STRINGS ${source} line REGEX "^ \\* ${directive}: " LIMIT_COUNT 1)
    string(REGEX REPLACE "^ \\* ${directive}: | \\*/$" "" line "${line}")
    separate_arguments(words UNIX_COMMAND "${line}")
    set(${variable} ${words} PARENT_SCOPE)
endfunction()

# The target is host-NAME. Further arguments are compiler options.
function(add_host name source)
    set(target host-${name})
    if(name MATCHES "^lib")
        add_library(${target} SHARED ${source})
    else()
        add_executable(${target} ${source})
        target_link_options(${target} PRIVATE -pie LINKER:--export-dynamic-symbol=malloc_conf)
    endif()
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} PREFIX "")
    read_directive(options ${source} Compile)
    read_directive(links ${source} Link)
    list(TRANSFORM links REPLACE "^lib" "host-lib")
    target_compile_options(${target} PRIVATE ${options} ${ARGN})
    target_link_libraries(${target} PRIVATE host-support ${links})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.c *.cpp)
if(NOT CMAKE_CXX_COMPILER)
    list(FILTER sources EXCLUDE REGEX "\\.cpp$")
endif()
foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    add_host(${name} ${source})
endforeach()

add_host(forced-fp forced.c -fno-omit-frame-pointer)
