/* Ends each file of assembly. If the C code marks its branch targets or signs its return addresses,
 * the library may say so only if these files do. */
#if defined(__ARM_FEATURE_BTI_DEFAULT) && defined(__ARM_FEATURE_PAC_DEFAULT)
        .section .note.gnu.property, "a"
        .balign 8
        .long   4, 16, 5                /* the sizes, and NT_GNU_PROPERTY_TYPE_0 */
        .asciz  "GNU"
        .long   0xc0000000, 4, 3, 0     /* the features: BTI and PAC */
#endif
        .section .note.GNU-stack, "", %progbits
