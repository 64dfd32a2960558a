/* Finds, in machine code, the jumps that leave a function for the start of another. */
#ifndef REPORT_SYMBOLS_JUMPS_H
#define REPORT_SYMBOLS_JUMPS_H

#include "report/symbols/image.h"

struct jump {
    uint64_t start, end; /* of the instruction */
    const char *symbol;
    uint64_t address; /* of the symbol; 0 if it is imported */
};

/* Whether the image has its code, and that is for the one CPU whose instructions we decode. */
bool jumps_can_be_found(const struct image *image);

/* Returns an array of struct jump. It tries every address at which an instruction could start, so
 * the middle of one may be taken for a jump, if by chance it points at a symbol. */
GArray *jumps_out_of(const struct image *image, Dwarf_Die *function);

#endif
