# Every test is found by its file's name:
#   unit/NAME_test.c          cmocka, against the collector: plain, ASan with UBSan, and TSan
#   unit/report_NAME_test.c   cmocka, against the report library: plain, and ASan with UBSan
#   test_NAME.py              pytest, end to end, on the programs in hosts/
include(CheckCSourceCompiles)
include(CheckLanguage)

check_language(CXX)
if(CMAKE_CXX_COMPILER)
    enable_language(CXX)
    set(CMAKE_CXX_STANDARD 17)
else()
    message(NOTICE "No C++ compiler: the tests' C++ hosts are left out")
endif()

add_subdirectory(hosts)
add_subdirectory(unit)
add_subdirectory(fuzz)

# The distribution's Python comes first, because that is where its pytest package goes.
find_program(HEAPJAM_PYTHON python3 HINTS /usr/bin)
if(NOT HEAPJAM_PYTHON)
    message(NOTICE "No python3: the end-to-end tests are left out")
    return()
endif()
file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
foreach(script ${scripts})
    get_filename_component(name ${script} NAME_WE)
    add_test(NAME ${name} COMMAND ${HEAPJAM_PYTHON} -B -m pytest ${script})
    set_tests_properties(${name} PROPERTIES
        ENVIRONMENT BUILD_DIR=${PROJECT_BINARY_DIR} LABELS end-to-end TIMEOUT 900)
endforeach()
