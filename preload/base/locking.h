/* mlockall() for the host's memory alone. Our tables are large and nearly empty: locked, they would
 * exceed the usual RLIMIT_MEMLOCK, or all become resident. */
#ifndef PRELOAD_BASE_LOCKING_H
#define PRELOAD_BASE_LOCKING_H

/* Takes mlockall()'s flags, and returns 0 or -errno as the kernel would without heapjam. It may
 * hold a descriptor while it runs. Without one, or without /proc, the tables count against the
 * limit during the call, and are unlocked after it. */
long locking_lock_host(int flags);

#endif
