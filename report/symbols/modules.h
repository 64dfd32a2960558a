/* The modules of one capture, by their index in it. */
#ifndef REPORT_SYMBOLS_MODULES_H
#define REPORT_SYMBOLS_MODULES_H

#include "collector/reader.h"
#include "report/symbols/image.h"
#include "report/symbols/symbolizer.h"

struct modules {
    const struct capture *capture;
    struct symbolizer *symbolizer;
    struct image **images; /* each NULL until it is needed */
};

/* NULL for module 0, and for an unused one. */
const struct module *modules_get(const struct modules *modules, size_t index);

struct image *modules_image(struct modules *modules, size_t index);

static inline unsigned modules_flags(const struct modules *modules, uint64_t frame)
{
    return modules->capture->modules[frame_module(frame)].flags;
}

static inline const struct site *modules_site(struct modules *modules, uint64_t frame)
{
    return image_site(modules_image(modules, frame_module(frame)), frame_offset(frame));
}

#endif
