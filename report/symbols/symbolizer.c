/* From an address to its frames. Every module and address is read once. */
#include "report/symbols/internal.h"

#include <dwarf.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "report/system/system.h"

static void site_free(void *item)
{
    struct site *site = item;
    g_ptr_array_unref(site->frames);
    g_free(site);
}

/* Takes ownership of `code`, which may be empty. */
static struct image *image_new(const struct file_search *search, struct found_file code)
{
    struct image *image = g_new(struct image, 1);
    *image = (struct image){
        .module = search->module, .search = *search, .code_file = code, .code = code.elf};
    return image;
}

static void image_free(struct image *image)
{
    g_clear_pointer(&image->exports, g_hash_table_unref);
    g_clear_pointer(&image->sites, g_hash_table_unref);
    g_clear_pointer(&image->units, units_free);
    g_clear_pointer(&image->symtab, symtab_free);
    dwarf_end(image->dwarf);
    dwarf_end(image->alt_dwarf);
    elf_end(image->alt_debug);
    elf_end(image->debug);
    g_free(image->debug_bytes);
    elf_end(image->code);
    g_free(image);
}

static void show_progress(const struct image *image)
{
    const struct symbolizer_options *options = image->search.options;
    if (image->module && options->progress)
        options->progress(image->module->path, options->context);
}

static void open_dwarf(struct image *image)
{
    struct found_file debug = file_find_debug(&image->search, image->code);
    image->debug = debug.elf ? debug.elf : mini_debug_open(image->code, &image->debug_bytes);
    if (image->flags & MODULE_LIBC && image->search.options->skip_libc_lines)
        return;

    struct found_file file = debug.elf ? debug : image->code_file;
    image->dwarf = file.elf ? dwarf_begin_elf(file.elf, DWARF_C_READ, NULL) : NULL;
    if (!image->dwarf || !elf_file_has(file.elf, ".gnu_debugaltlink"))
        return;

    image->alt_debug = file_find_alt_debug(&image->search, image->dwarf, file).elf;
    image->alt_dwarf =
        image->alt_debug ? dwarf_begin_elf(image->alt_debug, DWARF_C_READ, NULL) : NULL;
    if (image->alt_dwarf)
        dwarf_setalt(image->dwarf, image->alt_dwarf);
    else /* libdw would take names from whatever file is at the link's path. */
        g_clear_pointer(&image->dwarf, dwarf_end);
}

void image_read(struct image *image)
{
    if (image->sites)
        return;
    show_progress(image);
    if (image->module)
        open_dwarf(image);
    image->symtab = symtab_new(image->code, image->debug);
    image->units = units_new(image->dwarf);
    image->sites = g_hash_table_new_full(NULL, NULL, NULL, site_free);
}

bool image_exports(struct image *image, const char *symbol)
{
    if (!image->exports)
        image->exports = file_exports(image->code);
    return g_hash_table_contains(image->exports, symbol);
}

static const char *source_path(struct unit *unit, const char *file)
{
    const char *folder = die_string(&unit->die, DW_AT_comp_dir);
    if (!file || *file == '/' || !folder || *folder != '/')
        return intern_string(file);
    return intern_printf("%s/%s", folder, file);
}

static void set_source_line(struct frame *frame, struct unit *unit)
{
    Dwarf_Line *line = dwarf_getsrc_die(&unit->die, frame->offset);
    int number = 0;

    if (line && dwarf_lineno(line, &number) == 0) {
        frame->file = source_path(unit, dwarf_linesrc(line, NULL, NULL));
        frame->line = (unsigned)MAX(number, 0);
    }
}

static void set_call_line(struct frame *frame, struct scope *inlined)
{
    Dwarf_Attribute value;
    Dwarf_Word file, line = 0;
    Dwarf_Files *files;

    frame->file = NULL;
    if (dwarf_formudata(dwarf_attr(&inlined->die, DW_AT_call_file, &value), &file) == 0 &&
        dwarf_getsrcfiles(&inlined->unit->die, &files, NULL) == 0)
        frame->file = source_path(inlined->unit, dwarf_filesrc(files, file, NULL, NULL));
    dwarf_formudata(dwarf_attr(&inlined->die, DW_AT_call_line, &value), &line);
    frame->line = (unsigned)line;
}

static void site_describe(struct site *site)
{
    struct image *image = site->image;
    struct frame frame = {.module = image->module, .offset = site->offset};
    struct unit *unit = units_find(image->units, site->offset);
    struct scope *scope = unit_scope_at(unit, site->offset);

    if (unit)
        set_source_line(&frame, unit);
    for (; scope && scope->outer; scope = scope->outer) {
        frame.function = name_of_scope(scope, NULL);
        frame.symbol = intern_string(die_linkage_name(&scope->die));
        frame.inlined = true;
        g_ptr_array_add(site->frames, (void *)intern_frame(&frame));
        set_call_line(&frame, scope);
    }
    if (scope && !site->symbol)
        site->symbol = intern_string(die_linkage_name(&scope->die));
    site->function = scope;
    frame.function = scope ? name_of_scope(scope, site->symbol) : name_of_symbol(site->symbol);
    frame.symbol = site->symbol;
    frame.inlined = false;
    g_ptr_array_add(site->frames, (void *)intern_frame(&frame));
}

/* Without the version in "fork@@GLIBC_2.2.5". */
static const char *symbol_at(const struct image *image, uint64_t offset)
{
    const struct span *symbol = symtab_at(image->symtab, offset);
    return symbol ? intern_printf("%.*s", (int)strcspn(symbol->item, "@"), (char *)symbol->item)
                  : NULL;
}

const struct site *image_site(struct image *image, uint64_t offset)
{
    image_read(image);
    struct site *site = g_hash_table_lookup(image->sites, (void *)offset);
    if (site)
        return site;

    show_progress(image);
    site = g_new(struct site, 1);
    *site = (struct site){.image = image,
                          .offset = offset,
                          .symbol = symbol_at(image, offset),
                          .frames = g_ptr_array_new()};
    site_describe(site);
    g_hash_table_insert(image->sites, (void *)offset, site);
    return site;
}

struct symbolizer {
    struct symbolizer_options options;
    struct debug_dirs *debug_dirs;
    GHashTable *images; /* by an interned string of the CPU, the content id and the path */
};

struct symbolizer *symbolizer_new(const struct symbolizer_options *options)
{
    struct symbolizer *symbolizer = g_new0(struct symbolizer, 1);
    if (options)
        symbolizer->options = *options;
    symbolizer->debug_dirs = debug_dirs_new(symbolizer->options.debug_dirs);
    symbolizer->images = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)image_free);
    elf_version(EV_CURRENT);
    return symbolizer;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    g_hash_table_unref(symbolizer->images);
    debug_dirs_free(symbolizer->debug_dirs);
    g_free(symbolizer);
}

const struct symbolizer_options *symbolizer_options(const struct symbolizer *symbolizer)
{
    return &symbolizer->options;
}

/* A string that identifies the file's content, or NULL if the file may not be the one that ran.
 * Without a build id, it must not have changed since the process started. That is judged by ctime,
 * which unlike mtime can't be set back. */
static const char *content_id_of(const struct module *module, const char *root,
                                 const struct capture_process *process)
{
    struct stat status;
    if (module->build_id)
        return module->build_id;
    int fd = root_open(root, module->file, &status, NULL);
    if (fd < 0)
        return NULL;
    close(fd);
    uint64_t changed_ns = timespec_ns(status.st_ctim);
    return changed_ns <= process->start_realtime_ns ? intern_printf("at %" PRIu64, changed_ns)
                                                    : NULL;
}

struct image *symbolizer_image(struct symbolizer *symbolizer, const struct module *module,
                               const struct capture_process *process)
{
    const char *content_id =
        module ? content_id_of(module, symbolizer->options.sysroot, process) : NULL;
    unsigned machine = process ? process->machine : EM_NONE;
    const char *key =
        module ? intern_printf("%u:%s:%s", machine, content_id ? content_id : "", module->path)
               : NULL;
    struct image *image = g_hash_table_lookup(symbolizer->images, key);

    if (!image) {
        pid_t pid = process ? host_process_find(process, 0).pid : 0;
        struct file_search search = {
            .module = module,
            .machine = machine,
            .options = &symbolizer->options,
            .debug_dirs = symbolizer->debug_dirs,
            .process_root = pid ? intern_printf("/proc/%d/root", pid) : NULL,
            .process_exe = pid ? intern_printf("/proc/%d/exe", pid) : NULL,
        };
        image = image_new(&search, content_id ? file_find_code(&search) : (struct found_file){0});
        g_hash_table_insert(symbolizer->images, (void *)key, image);
    }
    return image;
}

const struct module *modules_get(const struct modules *modules, size_t index)
{
    const struct capture_module *module = &modules->capture->modules[index];
    const char *path = index ? &modules->capture->paths[module->path] : "";
    return *path ? intern_module_of_file(path,
                                         build_id_text(module->build_id, module->build_id_bytes))
                 : NULL;
}

struct image *modules_image(struct modules *modules, size_t index)
{
    struct image **image = &modules->images[index];
    if (!*image) {
        *image = symbolizer_image(modules->symbolizer, modules_get(modules, index),
                                  modules->capture->process);
        (*image)->flags = modules->capture->modules[index].flags;
    }
    return *image;
}
