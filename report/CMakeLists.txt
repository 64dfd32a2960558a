# The HTML report's page, style and script, as strings.
file(GLOB HTML_SOURCES formats/html/page.* formats/html/*.js)
add_library(report_assets STATIC formats/html/assets.S)
set_source_files_properties(formats/html/assets.S PROPERTIES OBJECT_DEPENDS "${HTML_SOURCES}")

# What the sources need besides the collector. Imported targets' headers count as system headers.
add_library(report_dependencies INTERFACE)
target_link_libraries(report_dependencies INTERFACE report_assets
                      PkgConfig::REPORT_PACKAGES ${IBERTY_LIBRARY} Threads::Threads m)
target_compile_definitions(report_dependencies INTERFACE
    GLIB_VERSION_MIN_REQUIRED=${oldest_glib} GLIB_VERSION_MAX_ALLOWED=${oldest_glib})

file(GLOB_RECURSE REPORT_SOURCES CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM REPORT_SOURCES ${CMAKE_CURRENT_SOURCE_DIR}/main.c)
list(FILTER REPORT_SOURCES EXCLUDE REGEX "/report/arch/[^/]*$")
file(GLOB arch_sources CONFIGURE_DEPENDS arch/${CMAKE_SYSTEM_PROCESSOR}*.c)
list(APPEND REPORT_SOURCES ${arch_sources})
# `attach` hands this to the host, which may have none of its own.
target_compile_definitions(report_dependencies INTERFACE
    HEAPJAM_LIBUNWIND="${LIBUNWIND_LIBDIR}/${libunwind_name}")

add_library(report STATIC ${REPORT_SOURCES})
target_link_libraries(report PUBLIC report_dependencies collector)

add_executable(heapjam_program main.c)
target_link_libraries(heapjam_program PRIVATE report)
set_target_properties(heapjam_program PROPERTIES
                      OUTPUT_NAME heapjam RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
