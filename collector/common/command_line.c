/* What is kept of a command line. */
#include "collector/common/command_line.h"

#include <string.h>

#include "collector/common/basics.h"

/* Lists have a space before and after each word. */
static const struct interpreter {
    const char *names;
    const char *code_letters; /* of short options that code or a script's arguments follow */
    const char *flag_letters; /* of those with no value; NULL if they are words, as Java's are */
    const char *with_value;   /* the options that are known to take the next word */
    char script_letter;       /* of the one whose value is the script, or 0 */
} interpreters[] = {
    {" sh ash bash dash ksh zsh ", "cs", "aefhilnptuvxCE", " -o -eo -euo ", 0},
    {" python pypy ", "c", "bdiqsuvxBEIOPS", " -W -X ", 'm'},
    {" perl ruby ", "eE", "alnpstvwTUW", " -I -r ", 0},
    {" node nodejs bun ", "ep", "ci", " -r --require --import ", 0},
    {" php ", "rBER", "nq", " -c -d ", 'f'},
    {" lua luajit tclsh guile ", "ce", "isvEW", " ", 0},
    {" java ", "", NULL,
     " -cp -classpath --class-path -p --module-path --add-modules --add-opens --add-exports ", 0},
};

static const char script_endings[] =
    " .py .pyz .js .mjs .cjs .ts .rb .pl .php .lua .tcl .scm .sh .bash .jar .java ";

static bool is_listed(const char *list, const char *word, size_t length)
{
    for (const char *at = list + 1; *at; at += strcspn(at, " ") + 1)
        if (strcspn(at, " ") == length && memcmp(at, word, length) == 0)
            return true;
    return false;
}

/* With any version after the name, as in "python3.12". */
static const struct interpreter *interpreter_of(const char *path)
{
    const char *name = text_file_name(path);

    for (size_t i = 0; i < LENGTH(interpreters); i++)
        if (is_listed(interpreters[i].names, name, strcspn(name, "0123456789")))
            return &interpreters[i];
    return NULL;
}

static bool is_named_like_script(const char *word)
{
    const char *ending = strrchr(word, '.');
    return ending && !word[strcspn(word, " \n=;:@('\"")] &&
           is_listed(script_endings, ending, strlen(ending));
}

enum next_word {
    NEXT_IS_OWN,
    NEXT_MAY_BE_VALUE,
    NEXT_IS_VALUE,
    NEXT_IS_CODE,
};

static enum next_word after_option(const struct interpreter *interpreter, const char *option)
{
    size_t length = strcspn(option, "=");

    if (is_listed(" - --eval --print --run ", option, length) ||
        (option[length] && is_listed(" --module --file ", option, length)))
        return NEXT_IS_CODE;
    if (is_listed(interpreter->with_value, option, strlen(option)))
        return NEXT_IS_VALUE;
    if (option[1] == '-')
        return option[length] ? NEXT_IS_OWN : NEXT_MAY_BE_VALUE;
    if (!interpreter->flag_letters)
        return NEXT_IS_OWN;

    /* Several flags may share a word, up to an option that takes the rest as its value. */
    const char *letter = option + 1 + strspn(option + 1, interpreter->flag_letters);
    if (*letter && *letter == interpreter->script_letter)
        return letter[1] ? NEXT_IS_CODE : NEXT_IS_OWN;
    if (*letter && strchr(interpreter->code_letters, *letter))
        return NEXT_IS_CODE;
    return *letter ? NEXT_MAY_BE_VALUE : NEXT_IS_OWN;
}

const char *command_line_script(const char *const *words, size_t count)
{
    const struct interpreter *interpreter = count ? interpreter_of(words[0]) : NULL;
    enum next_word next = NEXT_IS_OWN;
    bool may_have_passed_script = false;

    for (size_t i = 1; interpreter && i < count && next != NEXT_IS_CODE; i++) {
        if (next != NEXT_IS_VALUE && *words[i] == '-') {
            next = after_option(interpreter, words[i]);
            continue;
        }
        if (next != NEXT_IS_VALUE &&
            ((next == NEXT_IS_OWN && !may_have_passed_script) || is_named_like_script(words[i])))
            return words[i];
        may_have_passed_script |= next != NEXT_IS_VALUE;
        next = NEXT_IS_OWN;
    }
    return NULL;
}

static bool is_end_of(const char *path, const char *name)
{
    name += strspn(name, "./");
    return strlen(name) <= strlen(path) && strcmp(path + strlen(path) - strlen(name), name) == 0;
}

void command_line_add(struct text *text, const char *const *words, size_t count, const char *file,
                      bool is_whole)
{
    for (size_t i = 0; is_whole && i < count; i++)
        text_add_bytes(text, words[i], strlen(words[i]) + 1);
    if (is_whole || !count)
        return;

    /* A process title may hold arguments, so a name has spaces only if the program's file has. */
    size_t length = is_end_of(file, words[0]) ? strlen(words[0]) : strcspn(words[0], " ");
    const char *script = words[0][length] ? NULL : command_line_script(words, count);
    text_add_bytes(text, words[0], length);
    text_add_bytes(text, "", 1);
    if (script)
        text_add_bytes(text, script, strlen(script) + 1);
}
