# Every test is found by its file's name:
#   unit/NAME_test.c          cmocka, against the collector: plain, ASan with UBSan, and TSan if
#                             it starts threads
#   unit/preload_NAME_test.c  the same, with some files of preload/
#   unit/report_NAME_test.c   cmocka, against the report library: plain, and ASan with UBSan
#   test_NAME.py              pytest, end to end, on the programs in hosts/
include(CheckCSourceCompiles)
include(CheckLanguage)

# Stands in for a suite that can't be built here, so that it is counted as skipped.
function(add_skipped_test name label reason)
    add_test(NAME ${name} COMMAND sh -c "echo \"$0\"; exit 77" "${reason}")
    set_tests_properties(${name} PROPERTIES LABELS "${label}" SKIP_RETURN_CODE 77)
endfunction()

# The words after " * DIRECTIVE: " in a source's comments.
function(read_directive variable source directive)
    file(STRINGS ${source} lines REGEX "^ \\* ${directive}: ")
    list(TRANSFORM lines REPLACE "^ \\* ${directive}: | \\*/$" "")
    list(JOIN lines " " text)
    separate_arguments(words UNIX_COMMAND "${text}")
    set(${variable} ${words} PARENT_SCOPE)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
endfunction()

check_language(CXX)
if(CMAKE_CXX_COMPILER)
    enable_language(CXX)
    set(CMAKE_CXX_STANDARD 17)
endif()

option(HEAPJAM_ALL_TESTS "Add the fuzzer, other versions of libraries, and long repeats" OFF)
set(other_glibcs 2.28 2.31 2.34 2.39 newest)

add_subdirectory(hosts)
add_subdirectory(unit)
if(NOT CMAKE_CROSSCOMPILING)
    add_subdirectory(fuzz)
endif()

# The distribution's Python comes first, because that is where its pytest package goes.
find_program(HEAPJAM_PYTHON python3 HINTS /usr/bin)

# These test the heapjam program or the scripts, or need hosts that only gcc builds. Every other
# suite has the label "library".
set(not_of_the_library conventions counting diff formats glibcs html html_controls layers
    programs report_command stored_files symbols top tune tune_server)
list(TRANSFORM not_of_the_library PREPEND test_)

# Further arguments go to pytest.
function(add_pytest_suite name labels settings)
    if(NOT HEAPJAM_PYTHON)
        add_skipped_test(${name} "${labels}" "python3 is not installed")
        return()
    endif()
    add_test(NAME ${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
             COMMAND ${HEAPJAM_PYTHON} -B -m pytest ${ARGN}
                     --junitxml=${PROJECT_BINARY_DIR}/test-results/${name}.xml)
    set_tests_properties(${name} PROPERTIES LABELS "${labels}" TIMEOUT 900 ENVIRONMENT
        "BUILD_DIR=${PROJECT_BINARY_DIR};TEST_ALL=$<BOOL:${HEAPJAM_ALL_TESTS}>;${settings}")
endfunction()

# Other CPUs and glibcs have one version of each allocator.
set(one_version "not jemalloc-5 and not tcmalloc-2 and not scudo")

# The suites on waits, hazards and endings run again on musl: see hosts/musl/. It lacks C++, fibres,
# execveat(), .preinit_array, a plugin's RUNPATH and unloading.
# Its malloc has no arenas, and takes no lock as a
# thread ends, in pthread_getattr_np(), or to free one of many small blocks. Its jemalloc stops a
# program of glibc's.
set(not_on_musl tcmalloc every_form jemallocs_own exceptions fibre preinit runpath one_address
    only_glibcs names_the_glibc thread-exit-glibc getattr 17-glibc 24-glibc 25-glibc
    execveat jemalloc-exec in_python setgid)
list(JOIN not_on_musl " or " not_on_musl)

# qemu-user has no ptrace or seccomp, and can't start the heapjam program from the library.
if(CMAKE_CROSSCOMPILING)
    add_pytest_suite(test_stored_files end-to-end "" test_stored_files.py)
    foreach(name test_waits test_hazards)
        add_pytest_suite(${name} end-to-end "" ${name}.py -k ${one_version})
        # scripts/test-aarch64 unpacks a newer release there.
        add_pytest_suite(${name}-newer end-to-end QEMU_LD_PREFIX=${CMAKE_SYSROOT}-newer
                         ${name}.py -k ${one_version})
    endforeach()
    # Nothing marks the end of a stack there.
    add_pytest_suite(musl end-to-end TEST_LIBC=musl test_waits.py test_hazards.py
                     -k "not (jemalloc or scudo or whole_stack or ${not_on_musl})")
    return()
endif()

file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
if(NOT HEAPJAM_ALL_TESTS)
    list(FILTER scripts EXCLUDE REGEX "/test_glibcs\\.py$")
    set(selection -m "not versions")
endif()
foreach(script ${scripts})
    get_filename_component(name ${script} NAME_WE)
    set(labels end-to-end)
    if(NOT name IN_LIST not_of_the_library)
        list(APPEND labels library)
    endif()
    add_pytest_suite(${name} "${labels}" "" ${script} ${selection})
endforeach()
# Other work on the CPUs adds to the samples' error, and makes a host's CPUs seem idle, which
# changes the order of its findings.
set_tests_properties(test_cpu test_advice PROPERTIES RUN_SERIAL ON)
# These sleep the most. They start first, so that the CPUs have other suites to run meanwhile.
set_tests_properties(test_tune test_dying test_endings test_windows PROPERTIES COST 1000)
if(NOT HEAPJAM_ALL_TESTS)
    return()
endif()

add_pytest_suite(musl end-to-end TEST_LIBC=musl test_waits.py test_hazards.py test_endings.py
                 -k "${one_version} and not (${not_on_musl})")

# The suites on waits and hazards run again on other glibcs: see hosts/glibcs/.
# These hosts crash under that jemalloc without heapjam too: it reads the clock before 2.28 is
# ready for that, and has no aligned_alloc().
set(also_2.28 " and not (jemalloc and (preinit or before_heapjams_constructor))")
set(also_2.34 " and not (jemalloc and presence_of_mallocx)")
foreach(version ${other_glibcs})
    add_pytest_suite(glibc-${version} end-to-end TEST_LIBC=${version} test_waits.py test_hazards.py
                     test_kernel_calls.py::test_counts_agree_with_strace_under_glibc
                     test_kernel_calls.py::test_so_do_those_of_a_thread_that_exits
                     -k "${one_version}${also_${version}}")
endforeach()
