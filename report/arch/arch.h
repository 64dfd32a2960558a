/* All that depends on the CPU. The build takes the one file of this folder that is named for it. */
#ifndef REPORT_ARCH_ARCH_H
#define REPORT_ARCH_ARCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

extern const char arch_name[]; /* for messages, such as "x86-64" */
extern const char arch_musl_loader[];
extern const uint16_t arch_elf_machine; /* e_machine in the ELF header */

/* Instructions start at multiples of this. */
extern const size_t arch_instruction_alignment;

/* Untrusted machine code, with the address that its ELF file gives the first byte. */
struct machine_code {
    const uint8_t *bytes;
    size_t size;
    uint64_t address;
};

struct decoded_jump {
    uint64_t end;      /* the address after the instruction */
    bool through_slot; /* `target` is a slot of the GOT that holds the destination */
    uint64_t target;
};

/* Whether the code starts with a jump that a tail call could be. */
bool arch_decode_jump(struct machine_code code, struct decoded_jump *jump);

/* Whether the code starts with an entry of the PLT. If so, sets the slot that it jumps through. */
bool arch_decode_plt_entry(struct machine_code code, uint64_t *slot);

/* Removes a saved return address's signature. */
uint64_t arch_plain_address(uint64_t address);

enum relocation_kind {
    RELOCATION_OTHER,
    RELOCATION_RELATIVE,
    RELOCATION_PLT, /* this and the next two are a symbol's address */
    RELOCATION_GOT,
    RELOCATION_DATA,
    RELOCATION_TLS_DESCRIPTOR,
};

enum relocation_kind arch_relocation_kind(uint64_t type);

#endif
