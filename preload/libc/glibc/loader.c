/* What heapjam relies on inside glibc, apart from its malloc. */
#include "preload/libc/glibc/glibc.h"

/* The library has to load where these are missing. */
#pragma weak _r_debug
extern void *__libc_stack_end __attribute__((weak));

enum {
    NAMESPACES_MAX = 16
};

static void *(*allocate_tls)(void *);

static struct r_debug *find_loader(void)
{
    return &_r_debug;
}

static void *allocate_tls_for_thread(void *descriptor)
{
    libc_note_thread();
    return allocate_tls(descriptor);
}

/* Each new thread gets its memory from the loader, which calls calloc(). Before 2.32 there is no
 * flag to tell that call from others. */
static void watch_threads(void (*before_thread)(void))
{
    struct redirection hook = {"_dl_allocate_tls", allocate_tls_for_thread, (void **)&allocate_tls};
    struct object owner;

    (void)before_thread;
    /* The loader's symbols may lie in its code, which a policy can keep us from changing. */
    if (libc_use_own_thread_flag() && objects_find(hook.name, NULL, &owner) &&
        redirect_exports(&owner, &hook, 1) != 0)
        redirect_callers(&owner, &hook, 1);
}

static const size_t *argument_count(void)
{
    return __libc_stack_end;
}

/* There is no strerrordesc_np() before 2.32. */
static const char *error_text(int number)
{
    const ElfW(Sym) *list = object_symbol(libc_object(), "_sys_errlist");
    if (!list || (size_t)number >= list->st_size / sizeof(char *))
        return NULL;
    return ((const char *const *)(libc_object()->bias + list->st_value))[number];
}

static bool is_recursive_mutex(const pthread_mutex_t *mutex)
{
    return mutex->__data.__kind == PTHREAD_MUTEX_RECURSIVE && !mutex->__data.__list.__prev &&
           !mutex->__data.__list.__next;
}

/* In the loader's private state, the count of namespaces is followed by its two locks. */
static pthread_mutex_t *loader_lock(void)
{
    static const char name[] = "_rtld_global";
    struct object owner;
    const size_t *word = objects_find(name, NULL, &owner);

    if (!word)
        return NULL;
    const char *end = (const char *)word + object_symbol(&owner, name)->st_size;
    for (; (const char *)word + 3 * sizeof(pthread_mutex_t) < end; word++) {
        pthread_mutex_t *locks = (pthread_mutex_t *)(word + 1);
        if (*word - 1 < NAMESPACES_MAX && is_recursive_mutex(locks) &&
            is_recursive_mutex(locks + 1))
            return locks;
    }
    return NULL;
}

static size_t thread_id_offset(void)
{
    /* For debuggers: the field's bits, its count and its offset. */
    const uint32_t *field = objects_find("_thread_db_pthread_tid", NULL, NULL);
    return field[2];
}

const struct libc glibc_libc = {
    .mark = "gnu_get_libc_version",
    .loader = find_loader,
    .probe = &glibc_probe,
    .loader_has_versions = true,
    .loader_relocates_dynamic = true,
    .phnum_distance = 2 * sizeof(void *),
    .constructors_get_arguments = true,
    .sleepers_above = 1,
    .at_fork = "__register_atfork",
    .at_quick_exit = "__cxa_at_quick_exit",
    .threads_mark = "__pthread_get_minstack", /* in libpthread before 2.34 */
    .watch_threads = watch_threads,
    .argument_count = argument_count,
    .error_text = error_text,
    .loader_lock = loader_lock,
    .thread_id_offset = thread_id_offset,
};
