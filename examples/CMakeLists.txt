add_executable(logstat logstat.c)
target_compile_options(logstat PRIVATE -g)
target_link_libraries(logstat PRIVATE Threads::Threads)
