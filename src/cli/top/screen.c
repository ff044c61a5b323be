/* Draws the tables with ncurses, and reads the keys that choose and scroll them. */
#include "cli/top/screen.h"

#include <curses.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/message.h"
#include "cli/top/table.h"

/* The first rates come this soon, whatever the interval. */
#define FIRST_INTERVAL_NS (250 * NS_PER_MS)
#define COLUMNS_A_STEP 8
#define LINE_COLUMNS_MAX 80

struct screen {
	enum top_view view;
	int first_line, first_column;
};

static void draw_title(const struct screen *screen)
{
	static const char *const names[TOP_VIEWS] = { "all", "processes", "QPs", "CQs", "pools" };

	mvaddstr(0, 0, "adverb top ");
	for (enum top_view view = TOP_ALL; view < TOP_VIEWS; view++) {
		attrset(view == screen->view ? A_REVERSE : A_NORMAL);
		printw(" %d %s ", view + 1, names[view]);
	}
	attrset(A_NORMAL);
	addstr(" arrows, q quits");
	move(1, 0);
	clrtobot();
}

static void draw_line(int row, const char *line, int first_column)
{
	int length = (int)strcspn(line, "\n");

	attrset(strncmp(line, TOP_HEADING, strlen(TOP_HEADING)) ? A_NORMAL : A_BOLD);
	if (length > first_column)
		mvaddnstr(row, 0, line + first_column,
			  length - first_column < COLS ? length - first_column : COLS);
	attrset(A_NORMAL);
}

static int clamp(int value, int highest)
{
	value = value < highest ? value : highest;
	return value > 0 ? value : 0;
}

/* The first line stays, since it holds the headings. */
static void draw_text(struct screen *screen, const char *text)
{
	int count = 0, row = 1, number = 0;

	for (const char *at = text; *at; at++)
		count += *at == '\n';
	screen->first_line = clamp(screen->first_line, count - (LINES - 1));
	screen->first_column = clamp(screen->first_column, LINE_COLUMNS_MAX - COLS);
	for (const char *line = text; *line && row < LINES; line += strcspn(line, "\n") + 1)
		if (!number++ || number > screen->first_line + 1)
			draw_line(row++, line, screen->first_column);
}

static void draw(struct screen *screen, const struct top_sample *sample)
{
	/* In the overview each table has a quarter of the screen, less its heading and a gap. */
	int share = LINES / (TOP_VIEWS - 1) - 2;
	size_t size,
		rows_max = screen->view == TOP_ALL ? (size_t)(share > 2 ? share : 2) : SIZE_MAX;
	char *text;
	FILE *stream = open_memstream(&text, &size);

	if (stream)
		top_print_tables(stream, sample, screen->view, rows_max);
	if (!stream || fclose(stream))
		cli_fail(EXIT_FAILURE, "out of memory");
	erase();
	draw_title(screen);
	draw_text(screen, text);
	refresh();
	free(text);
}

static void obey(struct screen *screen, int key)
{
	if (key == '\t')
		*screen = (struct screen){ .view = (screen->view + 1) % TOP_VIEWS };
	else if (key >= '1' && key < '1' + TOP_VIEWS)
		*screen = (struct screen){ .view = (enum top_view)(key - '1') };
	else if (key == KEY_DOWN || key == KEY_UP)
		screen->first_line += key == KEY_DOWN ? 1 : -1;
	else if (key == KEY_NPAGE || key == KEY_PPAGE)
		screen->first_line += key == KEY_NPAGE ? LINES - 2 : 2 - LINES;
	else if (key == KEY_RIGHT || key == KEY_LEFT)
		screen->first_column += key == KEY_RIGHT ? COLUMNS_A_STEP : -COLUMNS_A_STEP;
}

/* Without this a terminal that is gone, and that sent no SIGHUP, would leave us spinning. */
static bool terminal_is_gone(void)
{
	struct pollfd input = { .fd = STDIN_FILENO };

	return poll(&input, 1, 0) > 0;
}

static void restore_terminal(void)
{
	if (!isendwin())
		endwin();
}

void top_run_screen(struct top_sample *sample, pid_t only_pid, uint64_t interval_ns)
{
	uint64_t due_ns = sample->time_ns + min_u64(interval_ns, FIRST_INTERVAL_NS);
	struct screen screen = { .view = TOP_ALL };

	if (!newterm(NULL, stdout, stdin))
		cli_fail(EXIT_FAILURE, "cannot use this terminal; check TERM, or give --once");
	atexit(restore_terminal);
	cbreak();
	noecho();
	keypad(stdscr, TRUE);
	curs_set(0);
	for (int key = ERR; key != 'q' && !terminal_is_gone(); key = getch()) {
		uint64_t now_ns = clock_now_ns();

		obey(&screen, key);
		if (now_ns >= due_ns) {
			top_sample_renew(sample, only_pid);
			due_ns = now_ns + interval_ns;
		}
		draw(&screen, sample);
		timeout((int)((due_ns - now_ns) / NS_PER_MS) + 1);
	}
	restore_terminal();
}
