/* The archives of elfutils 0.192, which Debian 13 has, call these functions and leave them out.
 * Each takes a structure that starts with the root of a <search.h> tree. The lock that follows it
 * is not needed, as no two threads here share a handle. */
#include <search.h>
#include <stddef.h>

typedef int comparison(const void *, const void *);
typedef void disposal(void *);

void eu_search_tree_init(void **root);
void eu_search_tree_fini(void **root, disposal *dispose);
void *eu_tsearch(const void *key, void **root, comparison *compare);
void *eu_tfind(const void *key, void **root, comparison *compare);
void *eu_tdelete(const void *key, void **root, comparison *compare);
void eu_tdestroy(void **root, disposal *dispose);

void eu_search_tree_init(void **root)
{
    *root = NULL;
}

void eu_search_tree_fini(void **root, disposal *dispose)
{
    eu_tdestroy(root, dispose);
}

void *eu_tsearch(const void *key, void **root, comparison *compare)
{
    return tsearch(key, root, compare);
}

void *eu_tfind(const void *key, void **root, comparison *compare)
{
    return tfind(key, root, compare);
}

void *eu_tdelete(const void *key, void **root, comparison *compare)
{
    return tdelete(key, root, compare);
}

void eu_tdestroy(void **root, disposal *dispose)
{
    tdestroy(*root, dispose);
    *root = NULL;
}
