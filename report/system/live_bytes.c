/* Reads parts of a capture that its process may be changing. */
#include "report/system/system.h"

#include <string.h>
#include <unistd.h>

enum {
    COMPARISONS_MAX = 8
};

static bool read_once(int fd, void *bytes, size_t size, off_t offset)
{
    bool is_whole = pread(fd, bytes, size, offset) == (ssize_t)size;

    /* Pairs with the host's releases: what is read next has all that this copy announces. */
    atomic_thread_fence(memory_order_acquire);
    return is_whole;
}

bool live_bytes_read(int fd, void *bytes, size_t size, off_t offset)
{
    void *earlier = g_malloc(size);
    bool is_whole = read_once(fd, bytes, size, offset);

    for (unsigned i = 0; is_whole && i < COMPARISONS_MAX; i++) {
        memcpy(earlier, bytes, size);
        is_whole = read_once(fd, bytes, size, offset);
        if (memcmp(earlier, bytes, size) == 0)
            break;
    }
    g_free(earlier);
    return is_whole;
}
