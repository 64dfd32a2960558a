/* What a terminal can show, and messages on stderr. */
#include "report/display/display.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    FALLBACK_COLUMNS = 80 /* for a terminal that does not know its size */
};

bool stream_has_colour(FILE *stream)
{
    const char *no_colour = getenv("NO_COLOR");
    return isatty(fileno(stream)) && !(no_colour && *no_colour) &&
           g_strcmp0(getenv("TERM"), "dumb") != 0;
}

unsigned stream_columns(FILE *stream)
{
    struct winsize size;
    if (ioctl(fileno(stream), TIOCGWINSZ, &size) != 0)
        return 0;
    return size.ws_col ? size.ws_col : FALLBACK_COLUMNS;
}

void vprint_notice(const char *format, va_list arguments)
{
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    fprintf(stderr, "heapjam: %s\n", words_escaped(message));
}

void print_notice(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vprint_notice(format, arguments);
    va_end(arguments);
}

int print_failure(GError *error)
{
    print_notice("%s", error->message);
    g_error_free(error);
    return STATUS_FAILED;
}
