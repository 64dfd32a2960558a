#include "report/symbols/modules.h"

#include "report/symbols/elf_file.h"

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
