# Some of the hosts again, built with musl-gcc in ../../hosts-musl. The sources in this folder are
# built in no other way.
set(libraries libcounting libearly libopener libplugin)
set(programs causes churn contract counted early endings family first_thread forced loader
    odd_stacks on_demand operations own_locks signals sizes surroundings threads unwrapped
    musl/inside_libc)

find_program(MUSL_GCC musl-gcc)
if(CMAKE_CROSSCOMPILING)
    # musl-gcc only passes this file to gcc. musl lacks a function that gcc's atomics would call.
    file(READ ${CMAKE_SYSROOT}/usr/lib/${CMAKE_SYSTEM_PROCESSOR}-linux-musl/musl-gcc.specs specs)
    string(REPLACE /usr/ ${CMAKE_SYSROOT}/usr/ specs "${specs}")
    file(CONFIGURE OUTPUT specs CONTENT "${specs}" @ONLY)
    set(MUSL_GCC ${CMAKE_C_COMPILER} -specs=${CMAKE_CURRENT_BINARY_DIR}/specs -mno-outline-atomics
        -L${CMAKE_SYSROOT}/lib/${CMAKE_SYSTEM_PROCESSOR}-linux-musl)
elseif(NOT MUSL_GCC)
    leave_out_host(libc-musl "musl-gcc is not installed")
    return()
endif()

set(folder ${PROJECT_BINARY_DIR}/tests/hosts-musl)
set(missing ${CMAKE_CURRENT_SOURCE_DIR}/missing.h)
set(compile ${MUSL_GCC} -O2 -g -w -fno-builtin -D_GNU_SOURCE -I${PROJECT_SOURCE_DIR}
    -include ${missing})
file(GLOB headers ${PROJECT_SOURCE_DIR}/tests/support/*.h)
set(support ${folder}/libsupport.a)
set(parts churn force host)
list(TRANSFORM parts REPLACE .+ ${PROJECT_SOURCE_DIR}/tests/support/\\0.c OUTPUT_VARIABLE sources)
list(TRANSFORM parts APPEND .o)
file(MAKE_DIRECTORY ${folder})
add_custom_command(OUTPUT ${support} DEPENDS ${sources} ${headers} ${missing}
    COMMAND ${compile} -fPIC -c ${sources} COMMAND ${CMAKE_AR} rcs ${support} ${parts})

# Further arguments are compiler options.
function(add_musl_host name stem)
    set(source ${PROJECT_SOURCE_DIR}/tests/hosts/${stem}.c)
    read_directive(links ${source} Link)
    list(TRANSFORM links REPLACE "^lib.*" "${folder}/\\0.so")
    set(needed ${links})
    list(FILTER needed INCLUDE REGEX "\\.so$")
    add_custom_command(OUTPUT ${folder}/${name} DEPENDS ${source} ${support} ${needed} VERBATIM
        COMMAND ${compile} ${ARGN} -o ${folder}/${name} ${source} ${links} ${support}
                -Wl,--export-dynamic-symbol=malloc_conf,-rpath,$ORIGIN)
    set(outputs ${outputs} ${folder}/${name} PARENT_SCOPE)
endfunction()

foreach(stem ${libraries})
    add_musl_host(${stem}.so ${stem} -shared -fPIC)
endforeach()
foreach(stem ${programs})
    get_filename_component(name ${stem} NAME)
    add_musl_host(${name} ${stem})
endforeach()
add_musl_host(forced-fp forced -fno-omit-frame-pointer)
add_musl_host(odd_stacks-no-pie odd_stacks -fno-pie -no-pie -Wl,-z,dynamic-undefined-weak)
add_musl_host(libplugin-twin.so libplugin -shared -fPIC -DNAME=in_twin -DFRAME_BYTES=4096)
add_musl_host(logstat ../../examples/logstat)
add_custom_target(hosts-musl ALL DEPENDS ${outputs})
