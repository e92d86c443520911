#include "top/terminal.h"

#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#define NCURSES_WIDECHAR 1
#include <curses.h>

enum { PAIR_HEADING = 1, PAIR_ALERT };

struct terminal {
    SCREEN *screen;
    bool has_colors;
    ARRAY(wchar_t) line;
};

bool terminal_is_available(void)
{
    const char *type = getenv("TERM");
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && type && type[0] && strcmp(type, "dumb") != 0;
}

int terminal__open(struct terminal **result, struct error *error)
{
    setlocale(LC_CTYPE, "");
    // An exported LINES or COLUMNS would otherwise override the terminal's size, even after a resize.
    unsetenv("LINES");
    unsetenv("COLUMNS");
    SCREEN *screen = newterm(NULL, stdout, stdin);
    if (!screen)
        return error__set(error, ENOTTY,
                          "this host has no description of the terminal '%s'; run it with TERM=xterm-256color, or pipe "
                          "it to cat for plain text",
                          getenv("TERM"));
    struct terminal *terminal = *result = mem_new(struct terminal);
    terminal->screen = screen;
    cbreak();
    noecho();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(50);
    typeahead(-1);
    curs_set(0);
    const char *no_color = getenv("NO_COLOR");
    terminal->has_colors =
        !(no_color && no_color[0]) && has_colors() && start_color() == OK && use_default_colors() == OK;
    if (terminal->has_colors) {
        init_pair(PAIR_HEADING, COLOR_BLACK, COLOR_CYAN);
        init_pair(PAIR_ALERT, COLOR_RED, -1);
    }
    return 0;
}

void terminal__close(struct terminal *terminal)
{
    if (!terminal)
        return;
    endwin();
    delscreen(terminal->screen);
    array__free(&terminal->line);
    free(terminal);
}

size_t terminal__width(__attribute__((unused)) const struct terminal *terminal)
{
    return COLS > 1 ? COLS : 1;
}

size_t terminal__height(__attribute__((unused)) const struct terminal *terminal)
{
    return LINES > 3 ? LINES - 2 : 1;
}

enum command terminal__read(__attribute__((unused)) struct terminal *terminal)
{
    enum { ESCAPE = 27, DELETE = 127, CONTROL_L = 12 };
    static const struct {
        enum command command;
        int keys[6];
    } bindings[] = {
        { COMMAND_NONE, { ERR } },
        { COMMAND_UP, { KEY_UP, 'k' } },
        { COMMAND_DOWN, { KEY_DOWN, 'j' } },
        { COMMAND_PAGE_UP, { KEY_PPAGE } },
        { COMMAND_PAGE_DOWN, { KEY_NPAGE } },
        { COMMAND_FIRST, { KEY_HOME, 'g' } },
        { COMMAND_LAST, { KEY_END, 'G' } },
        { COMMAND_NEXT_SECTION, { '\t' } },
        { COMMAND_ENTER, { '\n', '\r', KEY_ENTER, KEY_RIGHT } },
        { COMMAND_BACK, { KEY_LEFT, ESCAPE, KEY_BACKSPACE, DELETE, '\b' } },
        { COMMAND_RANK, { 't' } },
        { COMMAND_CALL_TREE, { 'c' } },
        { COMMAND_PAUSE, { ' ', 'p' } },
        { COMMAND_SAVE, { 's' } },
        { COMMAND_HELP, { '?', 'h', KEY_F(1) } },
        { COMMAND_REDRAW, { KEY_RESIZE, CONTROL_L } },
        { COMMAND_QUIT, { 'q', 'Q' } },
    };
    int key = getch();
    if (key == CONTROL_L)
        clearok(curscr, true);
    for (size_t i = 0; i < COUNT_OF(bindings); i++) {
        for (const int *bound = bindings[i].keys; *bound; bound++) {
            if (*bound == key)
                return bindings[i].command;
        }
    }
    return COMMAND_IGNORED;
}

// `*text` is valid UTF-8. The locale may have another encoding, so mbrtowc will not do.
static wchar_t next_character(const char **text)
{
    unsigned char lead = (unsigned char)*(*text)++;
    int more = lead >= 0xf0 ? 3 : lead >= 0xe0 ? 2 : lead >= 0xc0;
    wchar_t character = more ? lead & (0x3f >> more) : lead;
    for (; more && **text; more--)
        character = character << 6 | (*(*text)++ & 0x3f);
    return character;
}

// Spells out a character that the terminal cannot show in a column of its own.
static void append_character(struct terminal *terminal, wchar_t character)
{
    if (wcwidth(character) > 0) {
        array__push(&terminal->line, character);
        return;
    }
    char spelled[16];
    snprintf(spelled, sizeof(spelled), character > 0xffff ? "\\U%08x" : "\\u%04x", (unsigned)character);
    for (const char *at = character == L'µ' ? "u" : spelled; *at; at++)
        array__push(&terminal->line, (wchar_t)*at);
}

// Drops the start of the row's name, which is its package, if that lets the rest fit.
static void shorten_name(struct terminal *terminal, size_t name_at, size_t width)
{
    enum { MIN_NAME = 16, DOTS = 2 };
    wchar_t *line = terminal->line.items;
    size_t columns = wcswidth(line, terminal->line.count), end = name_at;
    if (columns <= width || !name_at || name_at + MIN_NAME > width)
        return;
    for (size_t at = name_at, dropped = 0; at < terminal->line.count && line[at] != L' '; at++) {
        if (line[at] == L'/' && at > name_at + DOTS)
            end = at;
        if (end == at && columns + DOTS - dropped <= width)
            break;
        dropped += wcwidth(line[at]);
    }
    if (end == name_at)
        return;
    wmemset(line + name_at, L'.', DOTS);
    wmemmove(line + name_at + DOTS, line + end, terminal->line.count - end);
    terminal->line.count -= end - name_at - DOTS;
}

static attr_t attributes_of(const struct terminal *terminal, enum row_style style, bool is_selected)
{
    attr_t color = 0;
    if (terminal->has_colors && (style == ROW_HEADING || style == ROW_ALERT))
        color = COLOR_PAIR(style == ROW_HEADING ? PAIR_HEADING : PAIR_ALERT);
    if (is_selected)
        return A_REVERSE | (style == ROW_HEADING ? A_BOLD : 0);
    if (style == ROW_HEADING)
        return color ? color : A_BOLD | A_UNDERLINE;
    return style == ROW_ALERT ? color | A_BOLD : style == ROW_FAINT ? A_DIM : A_NORMAL;
}

static void draw_row(struct terminal *terminal, int y, const struct row *row, attr_t attributes)
{
    size_t name_at = 0, width = terminal__width(terminal), columns = 0, count = 0;
    terminal->line.count = 0;
    array__reserve(&terminal->line, 1);
    for (const char *text = row->text; *text;) {
        name_at = text == row->text + row->name_at ? terminal->line.count : name_at;
        append_character(terminal, next_character(&text));
    }
    shorten_name(terminal, name_at, width);
    for (; count < terminal->line.count && columns + wcwidth(terminal->line.items[count]) <= width; count++)
        columns += wcwidth(terminal->line.items[count]);
    attrset(attributes);
    mvhline(y, 0, ' ' | attributes, (int)width);
    mvaddnwstr(y, 0, terminal->line.items, (int)count);
}

void terminal__draw(struct terminal *terminal, const struct row *title, const row_array *rows, size_t first,
                    size_t cursor, const struct row *status)
{
    erase();
    draw_row(terminal, 0, title, A_BOLD);
    for (size_t i = first; i < rows->count && i - first < terminal__height(terminal); i++)
        draw_row(terminal, (int)(1 + i - first), &rows->items[i],
                 attributes_of(terminal, rows->items[i].style, i == cursor));
    draw_row(terminal, LINES - 1, status, attributes_of(terminal, status->style, false));
    refresh();
}
