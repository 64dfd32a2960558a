#include "preload/base/warn.h"

#include <unistd.h>

#include "collector/common/text.h"
#include "preload/base/invocation.h"
#include "preload/base/os.h"

#define WAIT_FOR_ROOM_NS (250 * MILLISECOND)

void warn(const char *format, ...)
{
    char line[768];
    struct text text = TEXT_IN(line);
    va_list arguments;

    if (!stderr_is_original())
        return;
    text_add(&text, "heapjam: ");
    va_start(arguments, format);
    text_add_list(&text, format, arguments);
    va_end(arguments);
    text_make_printable(&text, 0);
    line[text.length] = '\n';

    signal_mask mask = os_block_signals();
    uint64_t deadline = os_clock_ns(CLOCK_MONOTONIC) + WAIT_FOR_ROOM_NS;
    os_discard_write_signal(os_write(STDERR_FILENO, line, text.length + 1, deadline));
    os_restore_signals(mask);
}
