/* A function's name with only what identifies it to a reader. */
#include "report/display/display.h"

#include <string.h>

#define OPERATOR "operator"
#define RUST_HASH "::h"

enum {
    RUST_HASH_DIGITS = 16,
    NESTING_MAX = 8, /* of Rust's <<A as B>::C as D> */
};

static bool is_word_character(char c)
{
    return g_ascii_isalnum(c) || c == '_' || c == '$' || c & 0x80;
}

/* The length of an operator's name at `at`, without the type or word that may follow; else 0. */
static size_t operator_bytes(const char *name, const char *at)
{
    /* Only those with a bracket or a space, each before its own prefixes. */
    static const char *const signs[] = {
        "()",  "[]", "<=>", "<<=", ">>=",   "<<",      ">>",         "<=",     ">=",
        "->*", "->", "<",   ">",   "\"\" ", " new []", " delete []", " new[]", " delete[]",
    };
    if (!g_str_has_prefix(at, OPERATOR) || (at > name && is_word_character(at[-1])) ||
        is_word_character(at[strlen(OPERATOR)]))
        return 0;
    for (size_t i = 0; i < G_N_ELEMENTS(signs); i++)
        if (g_str_has_prefix(at + strlen(OPERATOR), signs[i]))
            return strlen(OPERATOR) + strlen(signs[i]);
    return strlen(OPERATOR);
}

/* What follows the bracket that closes the one at `at`, or NULL. Inside other brackets, < and >
 * may be comparisons, and are not counted. */
static const char *after_brackets(const char *at)
{
    const char *start = at;
    int angles = 0, others = 0;

    do {
        size_t bytes = g_str_has_prefix(at, "->") ? 2 : operator_bytes(start, at);
        if (!*at)
            return NULL;
        if (!bytes) {
            others += (strchr("([{", *at) != NULL) - (strchr(")]}", *at) != NULL);
            angles += others ? 0 : (*at == '<') - (*at == '>');
        }
        at += MAX(bytes, 1);
    } while (angles > 0 || others > 0);
    return at;
}

/* The first `word` that is in no brackets, or NULL. */
static char *find_outside_brackets(char *text, const char *word)
{
    while (text && *text && !g_str_has_prefix(text, word))
        text = strchr("<([{", *text) ? (char *)after_brackets(text) : text + 1;
    return text && *text ? text : NULL;
}

static const char *after_any(const char *at, const char *const *words)
{
    for (const char *const *word = words; *word;) {
        if (g_str_has_prefix(at, *word)) {
            at += strlen(*word);
            word = words;
        } else {
            word++;
        }
    }
    return at;
}

/* Rewrites a leading <Type as Trait> or <Type> as a plain path. Returns false if there is none. */
static bool unwrap_rust_type(GString *name)
{
    static const char *const pointers[] = {"&", "*const ", "*", "mut ", "dyn ", NULL};
    const char *end = *name->str == '<' ? after_brackets(name->str) : NULL;
    if (!end || !g_str_has_prefix(end, "::"))
        return false;

    g_autofree char *inside = g_strndup(name->str + 1, (size_t)(end - name->str) - 2);
    char *as = find_outside_brackets(inside, " as ");
    if (as)
        *as = 0;
    const char *type = after_any(inside, pointers);
    g_string_erase(name, 0, end - name->str);
    g_string_prepend(name, as && !find_outside_brackets(inside, "::") ? as + strlen(" as ") : type);
    return true;
}

static void drop_rust_hash(GString *name)
{
    const char *hash = g_strrstr(name->str, RUST_HASH);
    if (hash && strlen(hash) == strlen(RUST_HASH) + RUST_HASH_DIGITS &&
        strspn(hash + strlen(RUST_HASH), "0123456789abcdef") == RUST_HASH_DIGITS)
        g_string_truncate(name, (size_t)(hash - name->str));
}

static void drop_ending(GString *text, const char *ending)
{
    if (g_str_has_suffix(text->str, ending))
        g_string_truncate(text, text->len - strlen(ending));
}

/* Adds what is worth keeping of the brackets from `at` to `end`. Returns where to go on. */
static const char *add_brackets(GString *brief, const char *name, const char *at, const char *end)
{
    static const char *const qualifiers[] = {" const", " volatile", " &&", " &", NULL};
    const char *parameters = memchr(at, '(', (size_t)(end - at));

    if (*at == '{' && parameters) { /* {lambda(int)#1} */
        const char *rest = after_brackets(parameters);
        g_string_append_len(brief, at, parameters - at);
        g_string_append_len(brief, rest, rest && rest < end ? end - rest : 0);
    } else if (*at == '{' || at == name || at[-1] == '.') { /* main.(*T).f, Shop.<init> */
        g_string_append_len(brief, at, end - at);
    } else if (*at == '(' && at[-1] == ' ' && (at[1] == '*' || at[1] == '&')) {
        return at + 2; /* the name stands inside its return type: void (*f<int>(int))(char) */
    } else {
        drop_ending(brief, "::"); /* f::<u8> */
        return *at == '(' ? after_any(end, qualifiers) : end;
    }
    return end;
}

/* Skips namespaces that nobody writes in the source. */
static const char *after_hidden_namespaces(const char *name, const char *at)
{
    static const char *const namespaces[] = {"(anonymous namespace)::", "__cxx11::", "__1::", NULL};
    return at > name && is_word_character(at[-1]) ? at : after_any(at, namespaces);
}

static bool add_short_name(GString *brief, const char *name)
{
    /* Only a name with parameters has a return type, and an operator's own name may have spaces. */
    bool space_ends_type = strchr(name, '(');

    for (const char *at = name; *at && *at != ')';) {
        size_t bytes = operator_bytes(name, at);
        if (bytes) {
            g_string_append_len(brief, at, (gssize)bytes);
            at += bytes;
            space_ends_type = false;
        } else if (after_hidden_namespaces(name, at) != at) {
            at = after_hidden_namespaces(name, at);
        } else if (strchr("<([{", *at)) {
            const char *end = after_brackets(at);
            if (!end)
                return false;
            at = add_brackets(brief, name, at, end);
        } else if (*at == ' ' && (at[1] == '<' || at[1] == '[')) {
            at++;
        } else if (*at == ' ' && space_ends_type) {
            g_string_truncate(brief, 0);
            at++;
        } else {
            g_string_append_c(brief, *at++);
        }
    }
    return brief->len;
}

const char *short_name(const char *function)
{
    g_autoptr(GString) name = g_string_new(function);
    g_autoptr(GString) brief = g_string_new(NULL);

    drop_rust_hash(name);
    for (unsigned i = 0; i < NESTING_MAX && unwrap_rust_type(name); i++)
        continue;
    return intern_or_empty(add_short_name(brief, name->str) ? brief->str : function);
}
