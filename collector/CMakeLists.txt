file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(collector STATIC ${sources})
set_target_properties(collector PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
# This code runs inside the host's malloc, so it is optimised in every build type.
target_compile_options(collector PRIVATE -O2)

# queue.h needs a 16-byte compare-and-swap, which some compilers use only when told to.
include(CheckCCompilerFlag)
check_c_compiler_flag("-Werror -mcx16" HEAPJAM_HAS_CX16_FLAG)
if(HEAPJAM_HAS_CX16_FLAG)
    target_compile_options(collector PUBLIC -mcx16)
endif()
