# A short seeded round of libFuzzer. The fuzzer needs clang, whichever compiler builds the rest, and
# takes a while to build, so a test builds it. For a long round, run it after scripts/test --all:
#   build/tests/fuzz/load_fuzz -max_total_time=600 FOLDER tests/data tests/fuzz/seeds

# So that the warnings and clang-tidy see the target too.
add_library(load_fuzz_check OBJECT load_fuzz.c)
target_link_libraries(load_fuzz_check PRIVATE report)
if(NOT HEAPJAM_ALL_TESTS)
    return()
endif()

find_program(HEAPJAM_CLANG clang)
set(fuzz_flags -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
if(HEAPJAM_CLANG)
    file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/empty.c "int LLVMFuzzerTestOneInput() { return 0; }")
    execute_process(COMMAND ${HEAPJAM_CLANG} ${fuzz_flags} empty.c -o empty
                    WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                    RESULT_VARIABLE probe_status OUTPUT_QUIET ERROR_QUIET)
endif()
if(NOT probe_status EQUAL 0)
    add_skipped_test(fuzz_load fuzz "clang with libFuzzer is not installed")
    return()
endif()

# Everything that loading a file and writing it as text or JSON needs.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/collector/*.c)
get_target_property(report_sources report SOURCES)
list(FILTER report_sources EXCLUDE REGEX
     "/report/(attach/|launch/|tune/|commands/|formats/(html/|format|folded|pprof|protobuf))")
list(APPEND sources ${report_sources})
pkg_check_modules(FUZZ REQUIRED glib-2.0 libdw libelf jansson zlib liblzma)
add_test(NAME fuzz_build COMMAND
    ${HEAPJAM_CLANG} -gline-tables-only -w ${fuzz_flags} -D_GNU_SOURCE -I${PROJECT_SOURCE_DIR} ${FUZZ_CFLAGS}
    $<TARGET_PROPERTY:collector,INTERFACE_COMPILE_OPTIONS>
    "-D$<JOIN:$<TARGET_PROPERTY:report,COMPILE_DEFINITIONS>,;-D>"
    ${CMAKE_CURRENT_SOURCE_DIR}/load_fuzz.c ${sources} -o load_fuzz
    -Wl,--wrap=file_find_code,--wrap=file_find_debug ${FUZZ_LDFLAGS} ${IBERTY_LIBRARY} -lm
    COMMAND_EXPAND_LISTS)

# New inputs go to the first folder, which starts empty so that the round is always the same.
add_test(NAME fuzz_load COMMAND sh -c
    "rm -rf corpus && mkdir corpus && $(setarch -R true && echo setarch -R) ./load_fuzz \
     -seed=1 -runs=3000 -timeout=60 corpus \"$0\" \"$1\""
    ${PROJECT_SOURCE_DIR}/tests/data ${CMAKE_CURRENT_SOURCE_DIR}/seeds)
set_tests_properties(fuzz_build PROPERTIES FIXTURES_SETUP fuzzer LABELS fuzz TIMEOUT 600)
set_tests_properties(fuzz_load PROPERTIES FIXTURES_REQUIRED fuzzer LABELS fuzz TIMEOUT 600)
