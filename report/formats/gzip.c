/* Compresses what a format writes. */
#include "report/formats/formats.h"

#define ZLIB_CONST
#include <glib.h>
#include <zlib.h>

enum {
    WINDOW_BITS = MAX_WBITS + 16, /* the 16 asks zlib for a gzip header */
    SYSTEM_UNIX = 3,
    MEMORY_LEVEL = 8,
};

struct gzip {
    FILE *out;
    z_stream stream;
    gz_header header;
    Bytef comment[sizeof GZIP_COMMENT];
};

static void deflate_all(struct gzip *gzip, int flush)
{
    do {
        Bytef chunk[BUFSIZ];
        gzip->stream.next_out = chunk;
        gzip->stream.avail_out = sizeof chunk;
        deflate(&gzip->stream, flush);
        fwrite(chunk, 1, sizeof chunk - gzip->stream.avail_out, gzip->out);
    } while (!gzip->stream.avail_out);
}

static ssize_t gzip_write(void *cookie, const char *bytes, size_t size)
{
    struct gzip *gzip = cookie;

    for (size_t done = 0; done < size; done += UINT_MAX) {
        gzip->stream.next_in = (const Bytef *)bytes + done;
        gzip->stream.avail_in = (uInt)MIN(size - done, UINT_MAX);
        deflate_all(gzip, Z_NO_FLUSH);
    }
    return (ssize_t)size;
}

static int gzip_close(void *cookie)
{
    struct gzip *gzip = cookie;

    deflate_all(gzip, Z_FINISH);
    deflateEnd(&gzip->stream);
    g_free(gzip);
    return 0;
}

FILE *gzip_open(FILE *out)
{
    struct gzip *gzip = g_new(struct gzip, 1);
    *gzip = (struct gzip){.out = out,
                          .header = {.comment = gzip->comment, .os = SYSTEM_UNIX},
                          .comment = GZIP_COMMENT};

    FILE *stream =
        fopencookie(gzip, "w", (cookie_io_functions_t){.write = gzip_write, .close = gzip_close});
    if (!stream || deflateInit2(&gzip->stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, WINDOW_BITS,
                                MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        g_error("out of memory");
    deflateSetHeader(&gzip->stream, &gzip->header);
    return stream;
}
