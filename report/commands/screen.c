/* The full-screen display of `heapjam top`. */
#include "report/commands/watch.h"

#include <curses.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "report/display/display.h"

enum {
    KEY_POLL_MS = 100, /* also the longest that a signal waits to be noticed */
    DETAIL_MIN_LINES = 18,
    ROWS_BELOW = 3, /* of each list below the waiters or holders */
    PLACE_COLUMNS = 44,
    NAME_COLUMNS_MAX = 64,
    MARGIN = 2, /* room for a wide character */
    PAIR_ACCENT = 1,
};

struct screen {
    struct watch *watch;
    int selected;
    bool paused;
    attr_t accent;
};

static volatile sig_atomic_t ending_signal;

static void note_signal(int number)
{
    ending_signal = number;
}

static void catch_ending_signals(sighandler_t handler)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        signal(numbers[i], handler);
}

/* What doesn't fit is cut off, because curses would wrap it onto the next line. */
static void draw_line(int y, attr_t attributes, const char *safe_text)
{
    if (move(y, 0) == ERR)
        return;
    attrset((int)attributes);
    hline(' ' | attributes, COLS);
    for (const char *at = safe_text; *at && getcury(stdscr) == y && getcurx(stdscr) < COLS - MARGIN;
         at = g_utf8_next_char(at))
        addnstr(at, (int)(g_utf8_next_char(at) - at));
}

/* Returns the next free line. */
static int draw_wrapped(int y, attr_t attributes, const char *text)
{
    for (; *text; text += *text == ' ') {
        g_autofree char *line =
            g_strndup(text, (gsize)words_first_line(text, (unsigned)MAX(COLS - MARGIN, 1)));
        draw_line(y++, attributes, line);
        text += strlen(line);
    }
    return y;
}

static int draw_heading(const struct screen *screen)
{
    const attr_t attributes[] = {A_BOLD, screen->accent, A_NORMAL, A_NORMAL};
    g_autoptr(GPtrArray) heading = watch_heading(screen->watch);
    int y = 0;
    for (unsigned i = 0; i < heading->len; i++) {
        if (i < G_N_ELEMENTS(attributes))
            draw_line(y++, attributes[i], heading->pdata[i]);
        else
            y = draw_wrapped(y, A_BOLD, heading->pdata[i]);
    }
    return y;
}

static void draw_frames(const struct stack *stack, int y, int end)
{
    unsigned name_columns = (unsigned)CLAMP(COLS - PLACE_COLUMNS, COLS / 2, NAME_COLUMNS_MAX);
    attrset(A_DIM);
    mvhline(y++, 0, ACS_HLINE, COLS);
    g_autoptr(GArray) outline = outline_folded(stack, (unsigned)MAX(end - y, 1));
    for (unsigned i = 0; i < outline->len && y < end; i++, y++) {
        struct outline_line shown = g_array_index(outline, struct outline_line, i);
        const char *name = words_short_name(shown.frame->label, name_columns);
        g_autofree char *line = g_strdup_printf(
            "  %s%*s %s %s", name, (int)(name_columns - words_columns(name)), "",
            shown.frame->function ? words_escaped(shown.frame->place) : "", shown.note);
        draw_line(y, A_NORMAL, line);
    }
}

static void draw_rows(struct screen *screen, int y, int end)
{
    g_autoptr(GArray) rows = watch_rows(screen->watch, screen->watch->kind);
    if (!rows->len) {
        draw_line(y, A_NORMAL, watch_idle_text(screen->watch));
        return;
    }
    int room = LINES >= DETAIL_MIN_LINES ? (end - y) / 2 : end - y;
    screen->selected = CLAMP(screen->selected, 0, (int)rows->len - 1);
    int first = MAX(screen->selected - room + 1, 0);
    for (int i = first; i < MIN(first + room, (int)rows->len); i++) {
        const char *text =
            watch_row_text(screen->watch, &g_array_index(rows, struct watch_row, i), true);
        draw_line(y + i - first, i == screen->selected ? screen->accent : A_NORMAL, text);
        if (i == screen->selected)
            mvaddch(y + i - first, 0, '>');
    }
    const struct stack *stack = g_array_index(rows, struct watch_row, screen->selected).stack;
    if (stack && LINES >= DETAIL_MIN_LINES)
        draw_frames(stack, y + room, end);
}

/* Draws upwards from `end`, and returns the first line that it took. */
static int draw_rows_below(const struct watch *watch, enum stack_kind kind, int end)
{
    g_autoptr(GArray) rows = watch_rows(watch, kind);
    int count = (int)MIN(rows->len, ROWS_BELOW);
    if (!count)
        return end;
    draw_line(end - count - 1, A_REVERSE, watch_column_names(kind));
    for (int i = 0; i < count; i++)
        draw_line(end - count + i, A_NORMAL,
                  watch_row_text(watch, &g_array_index(rows, struct watch_row, i), true));
    return end - count - 1;
}

/* The list that the key of this one leads to. */
static enum stack_kind toggled(const struct watch *watch, enum stack_kind kind)
{
    return watch->kind == kind ? STACK_WAITER : kind;
}

static void draw(struct screen *screen)
{
    const struct watch *watch = screen->watch;
    erase();
    int y = draw_heading(screen) + 1, end = LINES - 1;
    draw_line(y, A_REVERSE, watch_column_names(watch->kind));
    for (enum stack_kind kind = STACK_KINDS; LINES >= DETAIL_MIN_LINES && kind--;)
        if (stack_lists[watch->kind].is_of_waits && !stack_lists[kind].is_of_waits)
            end = draw_rows_below(watch, kind, end);
    draw_rows(screen, y + 1, end);

    g_autoptr(GString) keys = g_string_new("q quit  s sort by ");
    g_string_append(keys, watch->sort == SORT_COUNT ? "time" : "count");
    for (enum stack_kind kind = STACK_WAITER + 1; kind < STACK_KINDS; kind++)
        g_string_append_printf(keys, "  %c %s", stack_lists[kind].top.key,
                               stack_lists[toggled(watch, kind)].top.name);
    g_string_append_printf(keys, "  space %s  up/down select",
                           screen->paused ? "resume (PAUSED)" : "pause");
    draw_line(LINES - 1, A_REVERSE, keys->str);
    refresh();
}

/* Returns false to quit. */
static bool handle_key(struct screen *screen, int key)
{
    struct watch *watch = screen->watch;
    for (enum stack_kind kind = STACK_WAITER + 1; kind < STACK_KINDS; kind++)
        if (key == stack_lists[kind].top.key)
            watch->kind = toggled(watch, kind);
    if (key == 's')
        watch->sort = watch->sort == SORT_COUNT ? SORT_WAIT : SORT_COUNT;
    else if (key == ' ')
        screen->paused = !screen->paused;
    else if (key == KEY_DOWN || key == 'j')
        screen->selected++;
    else if (key == KEY_UP || key == 'k')
        screen->selected--;
    return key != 'q' && key != 'Q';
}

/* Answers keys until the next update is due. Returns false to quit. */
static bool show_until_due(struct screen *screen)
{
    int64_t due_us = g_get_monotonic_time() + screen->watch->interval_us;
    draw(screen);
    /* After a hangup isatty() is false, and getch() would keep returning at once. */
    while (!ending_signal && isatty(STDIN_FILENO)) {
        int key = getch();
        if (key != ERR) {
            if (!handle_key(screen, key))
                return false;
            draw(screen); /* also for KEY_RESIZE */
        }
        if (!screen->paused && g_get_monotonic_time() >= due_us)
            return true;
    }
    return false;
}

static attr_t choose_accent(void)
{
    if (!stream_has_colour(stdout) || !has_colors() || start_color() == ERR ||
        use_default_colors() == ERR)
        return A_BOLD;
    init_pair(PAIR_ACCENT, COLOR_YELLOW, -1);
    return A_BOLD | COLOR_PAIR(PAIR_ACCENT);
}

bool watch_on_screen(struct watch *watch)
{
    if (g_strcmp0(g_getenv("TERM"), "dumb") == 0)
        return false;
    catch_ending_signals(note_signal);
    SCREEN *terminal = newterm(NULL, stdout, stdin);
    if (terminal) {
        cbreak();
        noecho();
        curs_set(0);
        keypad(stdscr, TRUE);
        timeout(KEY_POLL_MS);
        input_reader_hide_progress(watch->follower.reader);

        struct screen screen = {.watch = watch, .accent = choose_accent()};
        while (show_until_due(&screen) && watch_update(watch))
            continue;
        endwin();
        delscreen(terminal);
    }
    catch_ending_signals(SIG_DFL);
    if (ending_signal)
        raise(ending_signal);
    return terminal;
}
