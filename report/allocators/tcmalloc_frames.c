/* tcmalloc's functions that no wrapper comes before: those of C++'s MallocExtension::instance(). */
#include "report/allocators/tcmalloc_frames.h"

#include "report/allocators/descriptor.h"
#include "report/model/operation.h"

unsigned tcmalloc_frame_operation(const char *function, G_GNUC_UNUSED const char *file,
                                  G_GNUC_UNUSED const char *prefix)
{
    static const struct internal_function functions[] = {
        {"TCMallocImplementation::ReleaseToSystem(unsigned long)", OP_RELEASE_TO_SYSTEM},
        {"TCMallocImplementation::GetNumericProperty(char const*, unsigned long*)",
         OP_GET_NUMERIC_PROPERTY},
        {"TCMallocImplementation::GetStats(char*, int)", OP_MALLOC_STATS},
        {0},
    };
    return internal_function_operation(functions, function);
}
