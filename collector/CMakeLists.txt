file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(collector STATIC ${sources})
set_target_properties(collector PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
# This code runs inside the host's malloc, so it is optimised in every build type.
target_compile_options(collector PRIVATE -O2)
