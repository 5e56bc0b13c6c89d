/* /tmp/perf-PID.map, in which a just-in-time compiler lists its code as "START SIZE NAME". */
#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/units.h"
#include "symbols/matcher.h"
#include "symbols/process.h"

/* Of a longer file only the end is read, since its entries overrule the rest. */
#define MOST_BYTES (256 * MIB)
#define PIECE_SIZE (64 * KIB)
#define STDIO_BLOCK 4096

static bool parse_hex(char **text, uint64_t *number)
{
	if (!isxdigit((unsigned char)**text))
		return false;
	*number = strtoull(*text, text, 16);

	size_t spaces = strspn(*text, " \t");

	*text += spaces;
	return spaces;
}

static void parse_line(char *line, struct matcher *matcher)
{
	struct symbol symbol = { 0 };

	if (!parse_hex(&line, &symbol.address) || !parse_hex(&line, &symbol.size) ||
	    !matcher_wants(matcher, symbol.address, symbol.size))
		return;
	line[strcspn(line, "\r")] = '\0';
	symbol.name = line;
	matcher_offer(matcher, &symbol, NULL, NULL);
}

static void read_lines(int fd, uint64_t size, struct matcher *matcher)
{
	char piece[PIECE_SIZE + 1];
	uint64_t at = size > MOST_BYTES ? size - MOST_BYTES : 0;
	bool within_line = at;
	ssize_t got;

	while (at < size && (got = io_read_at(fd, piece, PIECE_SIZE, at)) > 0) {
		char *line = piece, *end;

		/* A last line may lack its end, unless it is where a writer's buffer was cut. */
		if ((size_t)got < PIECE_SIZE && (at + got) % STDIO_BLOCK)
			piece[got++] = '\n';
		for (; (end = memchr(line, '\n', piece + got - line)); line = end + 1) {
			*end = '\0';
			if (!within_line)
				parse_line(line, matcher);
			within_line = false;
		}
		within_line = line == piece;
		at += within_line ? got : line - piece;
	}
}

int symbolizer_name_generated(struct symbol_process *process, const struct address_batch *batch,
			      struct error *error)
{
	struct matcher matcher;

	if (!process || !batch->count)
		return 0;
	symbolizer_process_ended(process);
	if (process->refusal)
		return error_set(
			error, EPERM,
			"generated code in process %d has no names, because its "
			"/tmp/perf-%d.map %s; remove that, and let the process write its own",
			process->pid, process->inner_pid, process->refusal);

	off_t size = process->perf_map < 0 ? 0 : lseek(process->perf_map, 0, SEEK_END);

	if (size <= 0)
		return 0;
	matcher_init(&matcher, batch->addresses, batch->count);
	matcher.last_wins = true;
	read_lines(process->perf_map, size, &matcher);
	matcher_finish(&matcher, batch);
	return 0;
}
