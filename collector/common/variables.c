#include "collector/common/variables.h"

#include <string.h>

#include "collector/common/text.h"

const char *const sort_names[] = {[SORT_COUNT] = "count", [SORT_WAIT] = "wait", NULL};
const char *const unwind_names[] = {[UNWIND_AUTO] = "auto", [UNWIND_FRAME_POINTERS] = "fp", NULL};

bool path_is_off(const char *path)
{
    char word[8];
    struct text text = TEXT_IN(word);

    text_add_normalised(&text, path ? path : "");
    return strcmp(word, "off") == 0;
}
