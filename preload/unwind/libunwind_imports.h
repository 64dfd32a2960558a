/* What our private copy of libunwind calls in place of the libraries that it was linked with. */
#ifndef PRELOAD_UNWIND_LIBUNWIND_IMPORTS_H
#define PRELOAD_UNWIND_LIBUNWIND_IMPORTS_H

#include "preload/elf/private_library.h"

import_finder libunwind_find_import;

#endif
