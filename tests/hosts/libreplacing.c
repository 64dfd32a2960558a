/* Replaces functions of libc's, as a sanitizer does, and ends the process if heapjam calls one. */
#include <dlfcn.h>
#include <stdint.h>

/* Each of them takes at most six arguments, all in registers. */
typedef uintptr_t function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

static function *next(const char *name, const void *caller)
{
    Dl_info info;
    const char *file = dladdr(caller, &info) ? info.dli_fname : "";

    for (; *file; file++) {
        const char *wanted = "/libheapjam", *at = file;
        while (*wanted && *at == *wanted)
            at++, wanted++;
        if (!*wanted)
            __builtin_trap();
    }
    return (function *)dlsym(RTLD_NEXT, name);
}

#define REPLACE(name)                                                                              \
    function replaced_##name __asm__(#name);                                                       \
    uintptr_t replaced_##name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,     \
                              uintptr_t f)                                                         \
    {                                                                                              \
        return next(#name, __builtin_return_address(0))(a, b, c, d, e, f);                         \
    }

/* clang-format off */
REPLACE(memcpy) REPLACE(memmove) REPLACE(memset) REPLACE(memcmp) REPLACE(memchr) REPLACE(memmem)
REPLACE(strlen) REPLACE(strcmp) REPLACE(strncmp) REPLACE(strchr) REPLACE(strrchr) REPLACE(strstr)
REPLACE(strcspn) REPLACE(getauxval) REPLACE(dlopen) REPLACE(dlerror) REPLACE(pthread_self)
REPLACE(__cxa_atexit) REPLACE(__register_atfork)
    /* clang-format on */
