/* libdw could read the thread by itself. But older versions find no unwind rule for a signed return
 * address, and then guess at the frames. So every word is given to it without a signature. */
#include "report/attach/stack.h"

#include <string.h>

#include "report/symbols/elf_file.h"

static pid_t only_thread(G_GNUC_UNUSED Dwfl *modules, void *context, void **thread_context)
{
    const struct stack_walker *walker = context;
    bool is_first = !*thread_context;

    *thread_context = context;
    return is_first ? walker->target->member : 0;
}

static bool read_word(G_GNUC_UNUSED Dwfl *modules, Dwarf_Addr address, Dwarf_Word *word,
                      void *context)
{
    struct stack_walker *walker = context;
    uint64_t offset = address % sizeof walker->bytes, piece = address - offset;

    if (offset + sizeof *word > sizeof walker->bytes) {
        if (!target_read(walker->target, address, word, sizeof *word))
            return false;
    } else {
        if (!walker->has_piece || walker->piece != piece)
            walker->has_piece =
                target_read(walker->target, piece, walker->bytes, sizeof walker->bytes);
        if (!walker->has_piece)
            return false;
        walker->piece = piece;
        memcpy(word, walker->bytes + offset, sizeof *word);
    }
    *word = arch_plain_address(*word);
    return true;
}

static bool give_registers(Dwfl_Thread *thread, void *context)
{
    const struct stack_walker *walker = context;
    uint64_t values[DWARF_REGISTERS_MAX];
    unsigned count = arch_dwarf_registers(walker->registers, values);

    for (unsigned i = 0; i < count; i++)
        values[i] = arch_plain_address(values[i]);
    dwfl_thread_state_register_pc(thread, arch_instruction_pointer(walker->registers));
    return dwfl_thread_state_registers(thread, 0, count, values);
}

bool stack_walker_open(struct stack_walker *walker, const struct target *target, Dwfl *modules,
                       GError **error)
{
    static const Dwfl_Thread_Callbacks callbacks = {.next_thread = only_thread,
                                                    .memory_read = read_word,
                                                    .set_initial_registers = give_registers};

    *walker = (struct stack_walker){.target = target, .modules = modules};
    walker->own_elf = elf_file_open(NULL, "/proc/self/exe", NULL);
    if (!walker->own_elf)
        return target_refuse(target, error, "heapjam can't read its own file, /proc/self/exe");
    return dwfl_attach_state(modules, walker->own_elf, target->member, &callbacks, walker) ||
           target_refuse(target, error, "libdw can't walk its stacks: %s", dwfl_errmsg(-1));
}

void stack_walker_close(struct stack_walker *walker)
{
    elf_end(walker->own_elf);
}

void stack_walk(struct stack_walker *walker, const thread_registers *registers,
                int (*visit)(Dwfl_Frame *frame, void *context), void *context)
{
    walker->registers = registers;
    walker->has_piece = false;
    dwfl_getthread_frames(walker->modules, walker->target->member, visit, context);
}
