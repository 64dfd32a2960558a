/* Tells the user why a module's frames have no names, and how to get them. */
#include "report/symbols/internal.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "report/system/system.h"

/* Stored reports have these words too. */
#define CONSEQUENCE ", so its frames have no "

static bool was_given_places(const struct image *image)
{
    return image->search.options->sysroot || image->search.options->debug_dirs;
}

static bool is_for_another_cpu(const struct image *image)
{
    Elf *elf = elf_file_open(image->search.options->sysroot, image->module->file, NULL);
    unsigned machine = elf_file_machine(elf);

    elf_end(elf);
    return machine && image->search.machine && machine != image->search.machine;
}

static const char *why_not_found(const struct image *image)
{
    const struct module *module = image->module;
    const char *sysroot = image->search.options->sysroot;
    struct stat status;
    int fd = root_open(sysroot, module->file, &status, NULL);

    if (fd < 0)
        return intern_printf("can't be read%s (%s)", sysroot ? " under the root" : "",
                             fd == -EINVAL ? "it is not a regular file" : g_strerror(-fd));
    close(fd);
    if (is_for_another_cpu(image))
        return sysroot ? "is for another CPU under the root" : "is for another CPU on this machine";
    if (!module->build_id)
        return "has changed since the capture (it is newer, and has no build id)";
    return sysroot ? "has another build id under the root"
                   : "has changed since the capture (rebuilt: its build id differs)";
}

/* A file in the debug folders that the user may well have meant, but that is of another build. */
static const char *wrong_file(const struct image *image)
{
    const char *path = debug_dirs_named_like(image->search.debug_dirs, image->module);
    Elf *elf = path ? elf_file_open(NULL, path, NULL) : NULL;
    const char *build_id = elf_file_build_id(elf);

    elf_end(elf);
    if (!elf || build_id == image->module->build_id)
        return NULL;
    return build_id
               ? intern_printf(" %s has another build id (%s), and was not used.", path, build_id)
               : intern_printf(" %s has no build id, and was not used.", path);
}

static const char *remark_of(const struct image *image, const char *cause, const char *lack)
{
    const struct module *module = image->module;
    const char *wrong = wrong_file(image);

    if (!module->build_id)
        return intern_printf("%s %s" CONSEQUENCE "%s. Without a build id no copy can be matched to "
                             "it: link it with -Wl,--build-id, and trace again.",
                             module->path, cause, lack);
    return intern_printf(
        "%s %s" CONSEQUENCE "%s.%s Give the capture or a JSON report to 'heapjam "
        "report' with --debug-dir DIR, where DIR holds an unstripped copy or a "
        "debug file with build id %s, or with --sysroot DIR, where DIR is a copy of "
        "the traced machine's root folder.",
        module->path, cause, lack, wrong ? wrong : "", module->build_id);
}

const char *missing_names_remark(const struct image *image)
{
    /* Another kernel's vDSO can't be had. */
    if (!image || !image->module || !image->sites || *image->module->path != '/')
        return NULL;
    if (!image->code && !image->debug)
        return remark_of(image, why_not_found(image), "names");

    /* Most of a system's libraries are stripped, and few users have their debug files. */
    if (image->dwarf || !was_given_places(image) ||
        !(wrong_file(image) ||
          (image->flags & MODULE_PROGRAM && image->search.options->debug_dirs)))
        return NULL;
    bool has_symbols = image->debug || elf_file_has(image->code, ".symtab");
    return has_symbols ? remark_of(image, "has no debug information", "lines")
                       : remark_of(image, "is stripped", "names");
}

bool missing_names_remark_is_on(const char *remark, const struct module *module)
{
    return g_str_has_prefix(remark, module->path) && remark[strlen(module->path)] == ' ' &&
           strstr(remark, CONSEQUENCE);
}
