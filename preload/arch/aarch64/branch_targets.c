/* Code that marks its branch targets is guarded, and has to stay so when we have changed it. */
#include <sys/auxv.h>

#include "preload/arch/arch.h"

/* Older headers lack these. */
#define HAS_BTI (1UL << 17) /* in AT_HWCAP2 */
#define FEATURES_PROPERTY 0xc0000000U
enum {
    FEATURE_BTI = 1,
    PROTECTION_BTI = 0x10,
};

int arch_code_protection(struct range properties)
{
    const uint32_t *end = (const uint32_t *)properties.end;

    if (!(getauxval(AT_HWCAP2) & HAS_BTI))
        return 0;
    /* After the note's header and name, each has a type, a size, and a value padded to 8 bytes. */
    for (const uint32_t *each = (const uint32_t *)properties.start + 4; each + 3 <= end;
         each += 2 + ((size_t)each[1] + 7) / 8 * 2)
        if (each[0] == FEATURES_PROPERTY)
            return each[2] & FEATURE_BTI ? PROTECTION_BTI : 0;
    return 0;
}
