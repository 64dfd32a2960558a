# Built only by `cmake --build build --target bench`, which scripts/bench runs.
add_custom_target(bench)
add_dependencies(bench heapjam_program libheapjam libheapjam-attach libheapjam-release-stack)

function(add_bench_program name source)
    add_executable(bench-${name} EXCLUDE_FROM_ALL ${source})
    set_target_properties(bench-${name} PROPERTIES OUTPUT_NAME ${name})
    target_compile_options(bench-${name} PRIVATE -O2 -g -fno-builtin ${ARGN})
    target_link_libraries(bench-${name} PRIVATE Threads::Threads)
    add_dependencies(bench bench-${name})
endfunction()

foreach(name loop contend spawn workers lock_bound opening watched)
    add_bench_program(${name} ${name}.c)
endforeach()
foreach(name record stacks)
    add_bench_program(${name} ${name}.c -fomit-frame-pointer)
    target_link_libraries(bench-${name} PRIVATE libheapjam-bench)
endforeach()
add_bench_program(record-fp record.c -fno-omit-frame-pointer)
target_link_libraries(bench-record-fp PRIVATE libheapjam-bench)

add_bench_program(curable ../tests/hosts/curable.c)
target_sources(bench-curable PRIVATE ../tests/support/host.c)

# It steps through its own instructions, which a program on aarch64 can't.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    add_bench_program(short_waits ../tests/hosts/short_waits.c)
    target_sources(bench-short_waits PRIVATE
        ../tests/support/force.c ../tests/support/host.c ../tests/support/step.c)
    target_link_libraries(bench-short_waits PRIVATE ${CMAKE_DL_LIBS})
    add_dependencies(bench-short_waits libheapjam-bench)
endif()

# The real library, with a way in that makes up a wait.
add_preload_library(heapjam-bench preload fake_wait.c)
set_target_properties(libheapjam-bench PROPERTIES EXCLUDE_FROM_ALL ON)
