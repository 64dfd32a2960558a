# Finds what the group "build" of scripts/packages.txt lists, or names all that is missing.
include(CheckCSourceCompiles)

find_package(PkgConfig QUIET)
find_library(IBERTY_LIBRARY iberty)
find_path(IBERTY_INCLUDE_DIR demangle.h PATH_SUFFIXES libiberty)

# Sets `lack` to what is missing of a row's proof, or to "".
function(check_proof kind what)
    set(lack "")
    if(kind STREQUAL "module")
        string(REGEX REPLACE ">=.*" "" module ${what})
        string(REGEX REPLACE ">=(.*)" " \\1 or later" wanted ${what})
        if(NOT PKG_CONFIG_FOUND)
            set(lack "${wanted} (unchecked without pkg-config)")
        else()
            unset(CHECKED_FOUND CACHE)
            pkg_check_modules(CHECKED QUIET ${what})
            if(NOT CHECKED_FOUND)
                pkg_check_modules(CHECKED QUIET ${module})
                set(lack ${wanted})
                if(CHECKED_FOUND)
                    string(APPEND lack " (found ${CHECKED_VERSION})")
                endif()
            endif()
        endif()
    elseif(kind STREQUAL "glibc")
        string(REPLACE "." ", " release ${what})
        set(CMAKE_REQUIRED_QUIET ON)
        check_c_source_compiles("#include <features.h>
            _Static_assert(__GLIBC_PREREQ(${release}), \"\"); int main(void) {}" HEAPJAM_HAS_GLIBC)
        if(NOT HEAPJAM_HAS_GLIBC)
            unset(HEAPJAM_HAS_GLIBC CACHE)
            set(lack "glibc ${what} or later")
        endif()
    elseif(what STREQUAL "iberty" AND NOT (IBERTY_LIBRARY AND IBERTY_INCLUDE_DIR))
        set(lack libiberty)
    elseif(what STREQUAL "pkg-config" AND NOT PKG_CONFIG_FOUND)
        set(lack pkg-config)
    endif()
    set(lack "${lack}" PARENT_SCOPE)
endfunction()

set(package_list ${PROJECT_SOURCE_DIR}/scripts/packages.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${package_list})
file(STRINGS ${package_list} rows REGEX "^build ")
foreach(row ${rows})
    string(REGEX MATCH "^build +([^ |]+)[^ ]* +([^ ]+) +([a-z]+):(.+)" row "${row}")
    set(debian ${CMAKE_MATCH_1})
    set(fedora ${CMAKE_MATCH_2})
    check_proof(${CMAKE_MATCH_3} ${CMAKE_MATCH_4})
    if(lack)
        string(APPEND missing "  ${lack}: ${debian} on Debian, ${fedora} on Fedora\n")
        string(APPEND debian_packages " ${debian}")
        string(APPEND fedora_packages " ${fedora}")
    endif()
    if(row MATCHES "glib-2.0>=([0-9]+)\\.([0-9]+)")
        set(oldest_glib GLIB_VERSION_${CMAKE_MATCH_1}_${CMAKE_MATCH_2})
    endif()
endforeach()
if(missing)
    message(FATAL_ERROR
        "heapjam can't be built without these:\n${missing}"
        "On Debian or Ubuntu:\n  sudo apt-get install${debian_packages}\n"
        "On Fedora, or RHEL with EPEL and CRB (untested):\n  sudo dnf install${fedora_packages}\n"
        "If this system is too old for them, run scripts/bundle on a newer one: "
        "see docs/install.md.")
endif()

find_package(Threads REQUIRED)

set(report_modules glib-2.0 libdw libelf jansson zlib liblzma ncursesw)
pkg_check_modules(REPORT_PACKAGES REQUIRED IMPORTED_TARGET ${report_modules})
if(HEAPJAM_BUNDLE)
    # As -l options, for which a static link takes archives. They need one another in any order.
    set_property(TARGET PkgConfig::REPORT_PACKAGES PROPERTY INTERFACE_LINK_LIBRARIES
                 -Wl,--start-group ${REPORT_PACKAGES_STATIC_LDFLAGS} -Wl,--end-group)
endif()

# Fedora has <demangle.h> where Debian has <libiberty/demangle.h>.
if(NOT IBERTY_INCLUDE_DIR MATCHES "/libiberty/?$")
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/include/libiberty/demangle.h
         CONTENT "#include \"${IBERTY_INCLUDE_DIR}/demangle.h\"\n")
    include_directories(SYSTEM ${PROJECT_BINARY_DIR}/include)
endif()

# Only its header is used here. The library is loaded at run time, when there is no sysroot.
pkg_check_modules(LIBUNWIND REQUIRED libunwind)
set(libunwind_name libunwind-${CMAKE_SYSTEM_PROCESSOR}.so.8)
foreach(sysroot ${CMAKE_SYSROOT} $ENV{PKG_CONFIG_SYSROOT_DIR})
    string(REGEX REPLACE "/+$" "" sysroot ${sysroot})
    string(FIND "${LIBUNWIND_LIBDIR}" "${sysroot}/" position)
    if(position EQUAL 0)
        string(LENGTH "${sysroot}" length)
        string(SUBSTRING ${LIBUNWIND_LIBDIR} ${length} -1 LIBUNWIND_LIBDIR)
        string(REGEX REPLACE "^/+" "/" LIBUNWIND_LIBDIR ${LIBUNWIND_LIBDIR})
    endif()
endforeach()
