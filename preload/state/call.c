#include "preload/state/call.h"

THREAD_LOCAL struct call call;
