cmake_minimum_required(VERSION 3.18)
project(heapjam VERSION 0.1.0 LANGUAGES C ASM
        DESCRIPTION "Shows what the allocator costs a program, at which lines, and what cures it")

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR
   NOT IS_DIRECTORY ${PROJECT_SOURCE_DIR}/preload/arch/${CMAKE_SYSTEM_PROCESSOR})
    message(FATAL_ERROR "heapjam needs x86-64 or aarch64 Linux with glibc 2.28 or later")
endif()

option(HEAPJAM_TESTS "Build the tests, where their libraries are installed" ON)
option(HEAPJAM_BUNDLE "Link the command statically and bring libunwind, as scripts/bundle does" OFF)
option(HEAPJAM_WERROR "Treat compiler warnings as errors" ON)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE HEAPJAM_VERSION="${PROJECT_VERSION}")
# The bundle's libunwind has a name by which no host's loader will ever find it.
set(bundled_libunwind libheapjam-unwind.so)
add_compile_definitions(HEAPJAM_BUNDLE=$<BOOL:${HEAPJAM_BUNDLE}>
                        HEAPJAM_BUNDLED_LIBUNWIND="${bundled_libunwind}")
add_compile_options(
    -Wall -Wextra -Wshadow -Wundef -Wformat=2 -Wwrite-strings -Wpointer-arith
    "$<$<COMPILE_LANGUAGE:C>:-Wconversion;-Wstrict-prototypes;-Wmissing-prototypes>"
    $<$<BOOL:${HEAPJAM_WERROR}>:-Werror>)
# valgrind 3.19 gives up on a program that has clang's DWARF 5 in any of its libraries.
add_compile_options($<$<COMPILE_LANG_AND_ID:C,Clang>:-fdebug-default-version=4>)

add_subdirectory(collector)
add_subdirectory(preload)
add_subdirectory(report)
add_subdirectory(bundle)
add_subdirectory(examples)
add_subdirectory(bench)
if(HEAPJAM_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
include(cmake/packaging.cmake)
