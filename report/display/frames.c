/* Which of a stack's frames are the program's own. */
#include "report/display/display.h"

#include <string.h>

static bool matches_any(const char *text, const char *const *patterns)
{
    for (; text && *patterns; patterns++)
        if (g_pattern_match_simple(*patterns, text))
            return true;
    return false;
}

static bool is_in_standard_library(const struct frame *frame)
{
    static const char *const libraries[] = {
        "libc",      "libpthread",  "ld-linux*",   "libstdc++",      "libc++",
        "libc++abi", "libgcc_s",    "libglib-2.0", "libgobject-2.0", "libstd-*",
        "ld-musl-*", "libc.musl-*", NULL,
    };
    static const char *const files[] = {
        "/usr/include/*",
        "*/include/c++/*",
        "/rustc/*",
        "/usr/src/rustc-*",
        "/rust/deps/*",
        "*/rustlib/src/rust/library/*",
        NULL,
    };
    return (frame->module && matches_any(frame->module->library, libraries)) ||
           matches_any(frame->file, files);
}

static bool is_rust(const struct frame *frame)
{
    static const char *const symbols[] = {"_R*", "_ZN*17h????????????????E*", NULL};
    return frame->file ? g_str_has_suffix(frame->file, ".rs") : matches_any(frame->symbol, symbols);
}

/* A C++ program may well have a namespace "core" of its own, so these are only for Rust. */
static bool is_rust_library(const char *function, const char *name)
{
    static const char *const crates[] = {"std::*",       "core::*",    "alloc::*",
                                         "hashbrown::*", "__rustc::*", NULL};
    /* The program may implement a trait of its own for a standard type. */
    const char *as = *function == '<' ? strstr(function, " as ") : NULL;
    /* Only the standard library has methods of primitive types, as in <[u8]>::to_vec. */
    bool is_primitive = *function == '<' && !as && strstr(name, "::") == g_strrstr(name, "::");

    return is_primitive ||
           (matches_any(name, crates) && (!as || matches_any(as + strlen(" as "), crates)));
}

/* malloc and its kin behind at most one word: xmalloc, g_malloc0, CRYPTO_zalloc, ruby_xcalloc.
 * Not free, because list_free() is the program's own destructor. */
static bool is_named_as_wrapper(const char *name)
{
    static const char *const functions[] = {
        "malloc",  "malloc0",   "malloc_n",     "malloc0_n", "calloc", "zalloc",
        "realloc", "realloc_n", "reallocarray", "memalign",  "strdup", "strndup",
        "memdup",  "memdup2",   "asprintf",     "vasprintf", NULL,
    };
    const char *word = name + strspn(name, "_"), *gap = strchr(word, '_');
    const char *rest = gap ? gap + 1 : word;

    return !strchr(name, ':') &&
           (g_strv_contains(functions, rest) ||
            (*rest && strchr("xze", *rest) && g_strv_contains(functions, rest + 1)));
}

/* Templates and static libraries lie in the program's file, and may have no debug information. */
static bool has_library_name(const struct frame *frame)
{
    static const char *const names[] = {
        /* C++ and Rust */
        "std::*",
        "__gnu_cxx::*",
        "__cxxabiv1::*",
        "__cxa_*",
        "operator new*",
        "operator delete*",
        "__rust_*",
        "__rdl_*",
        "__rg_*",
        /* Wrappers */
        "xfree",
        "zfree",
        "efree",
        "xnmalloc",
        "x2realloc",
        "x2nrealloc",
        "xpalloc",
        "ztry*alloc*",
        "z*alloc_usable",
        "g_free",
        "g_try_*alloc*",
        "g_slice_*",
        "g_strdup_*",
        "ruby_x*alloc2",
        "ruby_xfree",
        "PyMem_*",
        "_PyMem_*",
        "CRYPTO_free",
        "sqlite3_free",
        "av_free",
        /* Start-up */
        "_start",
        "start_thread",
        "clone",
        "clone3",
        "__libc_start_*",
        "execute_native_thread_routine",
        "g_thread_proxy",
        NULL,
    };
    const char *name = short_name(frame->function);

    if (is_rust(frame) && strstr(name, "::"))
        return is_rust_library(frame->function, name);
    return matches_any(name, names) || is_named_as_wrapper(name);
}

static bool is_runtimes_own(const struct frame *frame)
{
    static const char *const packages[] = {"java.*", "javax.*", "jdk.*", "sun.*", NULL};
    static const char *const files[] = {"node:*", "<frozen *", "*/lib*/python3.*/*", NULL};
    static const char *const installed[] = {"*/site-packages/*", "*/dist-packages/*", NULL};

    return frame->file ? matches_any(frame->file, files) && !matches_any(frame->file, installed)
                       : matches_any(frame->function, packages);
}

static enum frame_kind classify(const struct frame *frame)
{
    /* A runtime's own stubs, such as the JVM's "Interpreter", keep their symbols as their names. */
    if (frame->function && !frame->module && frame->function != frame->symbol)
        return is_runtimes_own(frame) ? FRAME_LIBRARY : FRAME_GENERATED;
    if (is_in_standard_library(frame) || (frame->function && has_library_name(frame)))
        return FRAME_LIBRARY;
    return FRAME_NATIVE;
}

enum frame_kind frame_kind(const struct frame *frame)
{
    if (!frame->known_kind)
        ((struct frame *)frame)->known_kind = (uint8_t)(classify(frame) + 1);
    return frame->known_kind - 1;
}

static enum frame_kind kind_at(const struct stack *stack, guint index)
{
    const struct frame *frame = stack->frames->pdata[index];
    const struct frame *callee = index ? stack->frames->pdata[index - 1] : frame;

    /* rustc writes a main() of its own, which only starts the runtime. */
    if (g_str_has_prefix(callee->label, "std::rt::lang_start") && !strcmp(frame->label, "main"))
        return FRAME_LIBRARY;
    return frame_kind(frame);
}

const struct frame *stack_first_program_frame(const struct stack *stack, guint *index)
{
    enum frame_kind highest = FRAME_LIBRARY;
    guint own = 0;

    for (guint i = 0; i < stack->frames->len; i++) {
        enum frame_kind kind = kind_at(stack, i);
        if (kind > highest) {
            highest = kind;
            own = i;
        }
    }
    if (index)
        *index = own;
    return stack->frames->len ? stack->frames->pdata[own] : NULL;
}

const struct frame *stack_next_program_frame(const struct stack *stack, guint *index)
{
    enum frame_kind own = kind_at(stack, *index);

    for (guint i = *index + 1; i < stack->frames->len; i++) {
        if (kind_at(stack, i) == own) {
            *index = i;
            return stack->frames->pdata[i];
        }
    }
    return NULL;
}
