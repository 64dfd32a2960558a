#include "preload/state/observer.h"

const struct observer *_Atomic observer;
