#include "flight/cause.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "capture/cuts.h"
#include "capture/records.h"
#include "rolling/cut.h"

static const struct thread_record *exit_of(const struct cause *cause)
{
	return cause->death.pid ? &cause->death : cause->crash.pid ? &cause->crash : NULL;
}

enum reason cause_reason(const struct cause *cause)
{
	if (exit_of(cause))
		return REASON_EXIT;
	if (cause->breach.trigger)
		return REASON_TRIGGER;
	return cause->requested ? REASON_SIGNAL : REASON_STOP;
}

const char *reason_name(enum reason reason)
{
	static const char *const names[] = { [REASON_STOP] = "stop",
					     [REASON_SIGNAL] = "signal",
					     [REASON_TRIGGER] = "trigger",
					     [REASON_EXIT] = "exit" };

	return names[reason];
}

static int status_of(const struct thread_record *last_exit)
{
	return (int)(last_exit->ending & ENDING_STATUS);
}

static int signal_of(const struct thread_record *last_exit)
{
	return WIFSIGNALED(status_of(last_exit)) ? WTERMSIG(status_of(last_exit)) : 0;
}

/* The kernel also marks a process that runs short of memory as it exits anyway. */
static bool was_oom_killed(const struct thread_record *last_exit)
{
	return last_exit->ending & ENDING_OOM_KILLED && signal_of(last_exit) == SIGKILL;
}

bool exit_is_crash(const struct thread_record *last_exit)
{
	static const int faults[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGSYS, SIGTRAP };

	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		if (signal_of(last_exit) == faults[i])
			return true;
	return was_oom_killed(last_exit);
}

static char *describe_exit(const struct thread_record *last_exit)
{
	int number = signal_of(last_exit);

	if (!(last_exit->ending & ENDING_KNOWN))
		return xasprintf("pid %u ended", last_exit->pid);
	if (was_oom_killed(last_exit))
		return xasprintf("pid %u was killed by the OOM killer", last_exit->pid);
	if (number)
		return xasprintf("pid %u ended on signal %d (%s)", last_exit->pid, number,
				 strsignal(number));
	return xasprintf("pid %u exited with status %d", last_exit->pid,
			 WEXITSTATUS(status_of(last_exit)));
}

static char *describe_breach(const struct breach *breach)
{
	return xasprintf("'%s' %s %s (--trigger '%s')", breach->name,
			 breach->is_open ? "was still open after" : "took",
			 format_duration(breach->end - breach->start).text, breach->trigger);
}

/* Takes both. */
static char *join(char *first, char *second)
{
	char *both = xasprintf("%s%s%s", first, *first ? ", and " : "", second);

	free(first);
	free(second);
	return both;
}

char *cause_describe(const struct cause *cause)
{
	char *text = xstrdup("");

	if (cause->death.pid)
		text = join(text, describe_exit(&cause->death));
	if (cause->crash.pid)
		text = join(text, describe_exit(&cause->crash));
	if (cause->breach.trigger)
		text = join(text, describe_breach(&cause->breach));
	if (cause->requested)
		text = join(text, xstrdup("SIGUSR1 asked for it"));
	return cause->stop ? join(text, xstrdup(cause->stop)) : text;
}

static uint64_t moment_of(const struct cause *cause, uint64_t end)
{
	if (exit_of(cause))
		return exit_of(cause)->header.time;
	return cause->breach.trigger ? cause->breach.end : cause->requested ?: end;
}

int cause_write(const struct cause *cause, struct rolling_extent window, uint64_t length,
		const char *warning, int fd)
{
	const struct breach *breach = &cause->breach;
	const struct thread_record *ended = exit_of(cause) ?: &cause->death;
	bool fired = breach->trigger, is_known = ended->ending & ENDING_KNOWN;
	struct cut cut = { .start = window.start, .end = window.end };
	uint64_t moment = cut_clamp(&cut, moment_of(cause, window.end));
	char *description = cause_describe(cause);
	struct field fields[] = {
		field_text("reason", reason_name(cause_reason(cause))),
		field_text("description", description),
		field_uint("at_ns", moment - window.start),
		field_uint("window_ns", length),
		field_bool("shortened", window.is_shortened),
		field_text("trigger", breach->trigger),
		field_text("span", fired ? breach->name : NULL),
		field_if(fired, field_uint("span_ns", breach->end - breach->start)),
		field_if(fired, field_bool("span_open", breach->is_open)),
		field_if(breach->pid, field_uint("span_pid", breach->pid)),
		field_if(breach->tid, field_uint("span_tid", breach->tid)),
		field_if(ended->pid, field_uint("pid", ended->pid)),
		field_if(is_known && !signal_of(ended),
			 field_uint("exit_status", WEXITSTATUS(status_of(ended)))),
		field_if(signal_of(ended), field_uint("signal", signal_of(ended))),
		field_if(is_known, field_bool("oom_killed", was_oom_killed(ended))),
	};
	struct record_header record = { .kind = RECORD_SAVED, .time = moment };

	cut_open(&cut, fd);
	cut_fields(&cut, &record, sizeof(record), &(field_list){ fields, ARRAY_SIZE(fields) });
	if (warning)
		cut_remark(&cut, RECORD_WARNING, 0, warning);
	free(description);
	return cut_close(&cut);
}
