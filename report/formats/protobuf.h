/* As much of the protocol buffers wire format as it takes to write a profile. */
#ifndef REPORT_FORMATS_PROTOBUF_H
#define REPORT_FORMATS_PROTOBUF_H

#include <glib.h>
#include <stdint.h>

/* One element of a packed repeated field. */
void protobuf_varint(GByteArray *message, uint64_t value);

void protobuf_number(GByteArray *message, unsigned field, uint64_t value);
void protobuf_bytes(GByteArray *message, unsigned field, const void *bytes, size_t size);

/* Appends `inner` as a field, and frees it. */
void protobuf_nest(GByteArray *message, unsigned field, GByteArray *inner);

#endif
