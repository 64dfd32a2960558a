#include "report/symbols/mini_debug.h"

#include <glib.h>
#include <lzma.h>

#include "report/symbols/elf_file.h"

enum {
    STEP_BYTES = 256 << 10,
    BYTES_MAX = 256 << 20, /* of the result, and of the decoder's memory */
};

Elf *mini_debug_open(Elf *code, void **bytes)
{
    Elf_Scn *section = elf_file_section(code, ".gnu_debugdata");
    Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
    lzma_stream stream = LZMA_STREAM_INIT;
    if (!data || !data->d_buf)
        return NULL;

    lzma_ret result = lzma_stream_decoder(&stream, BYTES_MAX, 0);
    stream.next_in = data->d_buf;
    stream.avail_in = data->d_size;
    while (result == LZMA_OK && stream.total_out < BYTES_MAX) {
        *bytes = g_realloc(*bytes, stream.total_out + STEP_BYTES);
        stream.next_out = (uint8_t *)*bytes + stream.total_out;
        stream.avail_out = STEP_BYTES;
        result = lzma_code(&stream, LZMA_FINISH);
    }
    size_t size = stream.total_out;
    lzma_end(&stream);
    return result == LZMA_STREAM_END ? elf_memory(*bytes, size) : NULL;
}
