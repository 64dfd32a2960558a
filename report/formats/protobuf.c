#include "report/formats/protobuf.h"

enum {
    WIRE_VARINT = 0,
    WIRE_BYTES = 2,
    WIRE_TYPE_BITS = 3,
    VARINT_BITS = 7,
    VARINT_MORE = 1 << VARINT_BITS,
};

void protobuf_varint(GByteArray *message, uint64_t value)
{
    do {
        uint8_t byte = value % VARINT_MORE;
        value >>= VARINT_BITS;
        if (value)
            byte |= VARINT_MORE;
        g_byte_array_append(message, &byte, 1);
    } while (value);
}

void protobuf_number(GByteArray *message, unsigned field, uint64_t value)
{
    protobuf_varint(message, field << WIRE_TYPE_BITS | WIRE_VARINT);
    protobuf_varint(message, value);
}

void protobuf_bytes(GByteArray *message, unsigned field, const void *bytes, size_t size)
{
    protobuf_varint(message, field << WIRE_TYPE_BITS | WIRE_BYTES);
    protobuf_varint(message, size);
    g_byte_array_append(message, bytes, (unsigned)size);
}

void protobuf_nest(GByteArray *message, unsigned field, GByteArray *inner)
{
    protobuf_bytes(message, field, inner->data, inner->len);
    g_byte_array_unref(inner);
}
