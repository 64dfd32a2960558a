#include "preload/unwind/memo.h"

static void swap_reads(struct memo *memo, uint32_t a, uint32_t b)
{
    uint32_t offset = memo->offsets[a];
    uintptr_t word = memo->words[a];

    memo->offsets[a] = memo->offsets[b];
    memo->words[a] = memo->words[b];
    memo->offsets[b] = offset;
    memo->words[b] = word;
}

void memo_pair_up(struct memo *memo)
{
    memo->was_hit = true;
    /* The walk reads a return address first, and then the frame pointer below it. */
    for (uint32_t i = 0; i + 1 < memo->count; i++) {
        if (memo->offsets[i + 1] + sizeof(uintptr_t) != memo->offsets[i])
            continue;
        swap_reads(memo, memo->paired, i);
        swap_reads(memo, memo->paired + 1, ++i);
        swap_reads(memo, memo->paired, memo->paired + 1);
        memo->paired += 2;
    }
}
