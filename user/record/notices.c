#include "record/notices.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "host/boot_id.h"
#include "record/journal.h"
#include "sources/table.h"

#define NOTICE_SIZE 1024
#define NOTICES_PER_TOPIC 16

void recorder_write(struct recorder *recorder, const struct record_header *record, size_t size,
		    const void *tail, size_t tail_size)
{
	if (!journal_add(recorder->journal, record, size, tail, tail_size))
		recorder->journal_overflowed = true;
}

uint64_t recorder_room(const struct recorder *recorder)
{
	uint64_t most = recorder->options->max_size;
	uint64_t size = recorder->tap ? 0 : capture_writer_progress(recorder->writer).size;

	return size < most ? most - size : 0;
}

void notice_text(struct recorder *recorder, enum recorder_record_kind kind, uint32_t subject,
		 const char *text, const char *value)
{
	struct text_record record = { { .kind = kind, .time = clock_now() }, subject };
	size_t length = strlen(text) + (value ? strlen(value) + 1 : 0);
	char *joined = xasprintf("%s%c%s", text, '\0', value ?: "");

	recorder_write(recorder, &record.header, sizeof(record), joined, length);
	free(joined);
}

void notice_moment(struct recorder *recorder, enum recorder_record_kind kind, uint64_t time)
{
	struct record_header record = { .kind = kind, .time = time };

	recorder_write(recorder, &record, sizeof(record), NULL, 0);
}

void notice_loss(struct recorder *recorder, enum source_id source, uint64_t time, uint64_t total,
		 uint64_t *written)
{
	struct loss_record record = { { .kind = RECORD_LOSS, .time = time }, source };

	if (total <= *written)
		return;
	record.count = total - *written;
	*written = total;
	recorder_write(recorder, &record.header, sizeof(record), NULL, 0);
}

void notice_clocks(struct recorder *recorder)
{
	struct clock_snapshot now = clock_take_snapshot();
	struct clocks_record record = { { .kind = RECORD_CLOCKS, .time = now.boot_ns },
					now.unix_ns,
					now.monotonic_ns,
					now.ticks };

	recorder_write(recorder, &record.header, sizeof(record), NULL, 0);
}

void notice_setting(struct recorder *recorder)
{
	struct utsname host = { 0 };
	char boot[64];

	uname(&host);
	notice_text(recorder, RECORD_FACT, 0, FACT_HOST, host.nodename);
	notice_text(recorder, RECORD_FACT, 0, FACT_KERNEL, host.release);
	notice_text(recorder, RECORD_FACT, 0, FACT_MACHINE, host.machine);
	boot_id_read(boot, sizeof(boot));
	if (boot[0])
		notice_text(recorder, RECORD_FACT, 0, FACT_BOOT, boot);
	if (recorder->options->step)
		notice_text(recorder, RECORD_FACT, 0, FACT_STEP, recorder->options->step);
	vec_for_each(label, &recorder->options->labels) {
		size_t length = strcspn(*label, "=");
		char *key = xstrndup(*label, length);

		notice_text(recorder, RECORD_LABEL, 0, key, *label + length + 1);
		free(key);
	}
}

/* False for a repeat, and once enough is said on a topic: a fork storm could go on for ever. */
static bool is_news(struct recorder *recorder, const char *topic, const char *text)
{
	char *notice = xasprintf("%s: %s", topic, text);
	size_t said = 0;
	bool repeat = false;

	vec_for_each(old, &recorder->notices) {
		said += strncmp(*old, notice, strlen(topic) + 1) == 0;
		repeat |= strcmp(*old, notice) == 0;
	}
	if (repeat || (*topic && said >= NOTICES_PER_TOPIC)) {
		free(notice);
		return false;
	}
	vec_push(&recorder->notices, notice);
	notice_clear_progress(recorder);
	return true;
}

__attribute__((format(printf, 4, 0))) static void notice_status(struct recorder *recorder,
								enum recorder_record_kind kind,
								enum source_id source,
								const char *format, va_list args)
{
	const char *name = source_by_id(source)->name;
	char text[NOTICE_SIZE], topic[64];

	vsnprintf(text, sizeof(text), format, args);
	/* Each kind is a topic, or many notes would hide a loss. */
	snprintf(topic, sizeof(topic), "%s %d", name, kind);
	if (!is_news(recorder, topic, text))
		return;
	notice_text(recorder, kind, source, text, NULL);
	if (kind == RECORD_SOURCE_PARTIAL)
		warn_user("%s: %s", name, text);
	else
		recorder_describe(recorder, "%s: %s", name, text);
}

void recorder_partial(struct recorder *recorder, enum source_id source, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	notice_status(recorder, RECORD_SOURCE_PARTIAL, source, format, args);
	va_end(args);
}

void recorder_limited(struct recorder *recorder, enum source_id source, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	notice_status(recorder, RECORD_SOURCE_LIMITED, source, format, args);
	va_end(args);
}

void recorder_note(struct recorder *recorder, enum source_id source, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	notice_status(recorder, RECORD_SOURCE_NOTE, source, format, args);
	va_end(args);
}

void recorder_unavailable(struct recorder *recorder, enum source_id source, const char *reason)
{
	notice_text(recorder, RECORD_SOURCE_UNAVAILABLE, source, reason, NULL);
	recorder_describe(recorder, "%s: unavailable: %s", source_by_id(source)->name, reason);
}

void recorder_warn(struct recorder *recorder, const char *format, ...)
{
	char text[NOTICE_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (!is_news(recorder, "", text))
		return;
	notice_text(recorder, RECORD_WARNING, 0, text, NULL);
	warn_user("%s", text);
}

void recorder_describe(struct recorder *recorder, const char *format, ...)
{
	char text[NOTICE_SIZE];
	va_list args;

	if (!recorder->options->dry_run || recorder->options->quiet)
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);

	char *safe = text_for_terminal(text);

	puts(safe);
	free(safe);
}

void notice_progress(struct recorder *recorder, uint64_t now, uint64_t size)
{
	uint64_t duration = recorder->options->duration_ns, lost = 0;
	double elapsed = (double)(now - recorder->start) / NS_PER_S;

	/* A command has the terminal for its own output, and a tap's reader for its view. */
	if (!isatty(STDERR_FILENO) || recorder->command || recorder->tap)
		return;
	vec_for_each(active, &recorder->sources)
		lost += active->lost;
	fprintf(stderr, "\r\033[K  %.1f s%s%s, %s%s", elapsed, duration ? " of " : "",
		duration ? format_duration(duration).text : "", format_size(size).text,
		lost ? ", losing events" : "");
	recorder->progress_shown = true;
}

void notice_clear_progress(struct recorder *recorder)
{
	if (recorder->progress_shown)
		fputs("\r\033[K", stderr);
	recorder->progress_shown = false;
}
