#include "preload/base/error_words.h"

#include "collector/common/attributes.h"

/* <string.h> would declare it visible. */
HIDDEN const char *strerrordesc_np(int number);

static const char *const *words;
static size_t word_count;

void error_words_use(const char *const *list, size_t count)
{
    words = list;
    word_count = count;
}

const char *strerrordesc_np(int number)
{
    return (size_t)number < word_count ? words[number] : NULL;
}
