/*
 * Exports a made-up timeline with what no real run gives on demand: every scheduler state, gaps,
 * half overlaps, losses and odd values.
 *
 *	synthetic_timeline FOLDER [STEPS [XSPACE_LIMIT]]
 */
#include <math.h>
#include <string.h>

#include "base/units.h"
#include "exporters/export.h"
#include "timeline/vocabulary.h"

#define BASE 987654321098765ULL
#define US NS_PER_US
#define STEP (1000 * US)

enum {
	PID = 100,
	MAIN = 100,
	LOADER = 101,
	SLEEPER = 102,
	CHILD = 200,
	STRANGER = 900
};

static struct timeline *timeline;

#define NAME(text) timeline_intern(timeline, text)
#define TRACK(...) timeline_track(timeline, (struct track){ __VA_ARGS__ })
#define UINT(key, value)                          \
	{                                         \
		NAME(key), ARG_UINT, .u = (value) \
	}
#define TEXT(key, value)                                              \
	{                                                             \
		NAME(key), ARG_TEXT, .text = { value, strlen(value) } \
	}
#define ARGS(...)                              \
	.args = (struct arg[]){ __VA_ARGS__ }, \
	.arg_count = ARRAY_SIZE(((struct arg[]){ __VA_ARGS__ }))
#define ADD(track, cat, text, from, length, ...)              \
	timeline_add(timeline, track,                         \
		     &(struct event){ .category = NAME(cat),  \
				      .name = NAME(text),     \
				      .start = BASE + (from), \
				      .duration = (length),   \
				      __VA_ARGS__ })
#define STATE(thread, text, from, to, ...)                                                \
	ADD(TRACK(TRACK_THREAD_STATE, PID, thread), CAT_SCHED, text, from, (to) - (from), \
	    __VA_ARGS__)

/* With no `next_state`, its end was not seen. */
static void run(int tid, uint32_t cpu, uint64_t from, uint64_t to, const char *next_state)
{
	struct arg args[] = { UINT(KEY_PID, PID), UINT(KEY_TID, tid),
			      TEXT(KEY_STATE, next_state ?: "") };

	STATE(tid, STATE_RUNNING, from, to, ARGS(UINT(KEY_CPU, cpu)), .unfinished = !next_state);
	ADD(TRACK(TRACK_CPU, .index = cpu), CAT_SCHED, tid == MAIN ? "trainer" : "loader", from,
	    to - from, .args = args, .arg_count = next_state ? 3 : 2, .unfinished = !next_state);
}

static void add_scheduling(uint64_t at, bool last)
{
	run(MAIN, 0, at, at + 300 * US, "R");
	STATE(MAIN, STATE_RUNNABLE, at + 300 * US, at + 350 * US,
	      ARGS(TEXT(KEY_PREEMPTED_BY, "stranger"), UINT(KEY_PREEMPTER_TID, STRANGER)));
	run(MAIN, 1, at + 350 * US, at + 600 * US, "S");
	STATE(MAIN, STATE_BLOCKED, at + 600 * US, at + 700 * US, ARGS(TEXT(KEY_STATE, "S")));
	STATE(MAIN, STATE_RUNNABLE, at + 700 * US, at + 800 * US,
	      ARGS(TEXT(KEY_WOKEN_BY, "loader"), UINT(KEY_WAKER_TID, LOADER),
		   UINT(KEY_WAKER_CPU, 0)));
	run(MAIN, 0, at + 800 * US, at + STEP, last ? NULL : "R");

	STATE(LOADER, STATE_BLOCKED, at ? at - 200 * US : 0, at + 400 * US,
	      ARGS(TEXT(KEY_STATE, "D")));
	if (last)
		STATE(LOADER, STATE_RUNNABLE, at + 400 * US, at + 450 * US,
		      ARGS(TEXT(KEY_WOKEN_BY, "interrupt"), UINT(KEY_WAKER_CPU, 2)));
	else
		STATE(LOADER, STATE_RUNNABLE, at + 400 * US, at + 450 * US,
		      ARGS(TEXT(KEY_WOKEN_BY, "stranger"), UINT(KEY_WAKER_TID, STRANGER),
			   UINT(KEY_WAKER_CPU, 3)));
	run(LOADER, 0, at + 450 * US, at + 800 * US, last ? NULL : "D");
}

/* One for each way in which XProf reads a name. */
static void add_operators(uint64_t at)
{
	static const char *const operators[][2] = {
		{ "aten::mm" },
		{ "dense/MatMul:MatMul", "MatMul" },
		{ "/layer 1/Conv", "Conv" },
		{ "dot.4", "dot" },
		{ "<b>fused", "Loop-Fusion" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(operators); i++) {
		const char *type = operators[i][1];
		struct arg typed = arg_of_text(NAME(KEY_OP_TYPE), type ?: "");

		ADD(TRACK(TRACK_THREAD, CHILD, CHILD), CAT_CPU_OP, operators[i][0],
		    at + (800 + 10 * i) * US, 5 * US, .args = &typed, .arg_count = !!type);
	}
}

static void add_step(int number)
{
	track_id main_thread = TRACK(TRACK_THREAD, PID, MAIN), async = TRACK(TRACK_ASYNC, PID);
	track_id loader = TRACK(TRACK_THREAD, PID, LOADER);
	uint64_t at = number * STEP;

	ADD(main_thread, CAT_STEP, "train", at + 1, 900 * US,
	    ARGS({ NAME(KEY_STEP_NUM), ARG_INT, .i = number }));
	/* Every other step is empty, as with --step on a function. */
	if (number % 2 == 0) {
		ADD(main_thread, CAT_SCOPE, "forward", at + 1, 400 * US + 7,
		    ARGS(UINT("group_id", 7)));
		ADD(main_thread, CAT_SCOPE, "matmul", at + 100 * US + 8, 300 * US);
		ADD(main_thread, CAT_SCOPE, "backward", at + 400 * US + 8, 450 * US);
	}
	add_operators(at);
	ADD(loader, "io", "read", at + 460 * US, 200 * US, ARGS(UINT(KEY_BYTES, 4096)));
	ADD(loader, "io", "overlap", at + 560 * US, 200 * US);
	ADD(loader, CAT_MEMORY, NAME_ALLOC, at + 470 * US, 0, .kind = EVENT_INSTANT,
	    ARGS(TEXT(KEY_ALLOCATOR, "pool"), UINT(KEY_ADDRESS, 4096 + number),
		 UINT(KEY_BYTES, MIB)));
	ADD(main_thread, CAT_MEMORY, NAME_FREE, at + 950 * US, 0, .kind = EVENT_INSTANT,
	    ARGS(TEXT(KEY_ALLOCATOR, "pool"), UINT(KEY_ADDRESS, 4094 + number),
		 UINT(KEY_BYTES, MIB)));
	ADD(async, CAT_SCOPE, "request", at + 100 * US, 500 * US);
	ADD(async, CAT_SCOPE, "reply", at + 300 * US, 600 * US);
	ADD(TRACK(TRACK_DEVICE, PID, .index = 1, .stream = 7), CAT_KERNEL, "gemm", at + 200 * US,
	    500 * US);
	ADD(TRACK(TRACK_THREAD, CHILD, CHILD), CAT_FUNC, "compress", at + 50 * US, 700 * US);
	ADD(TRACK(TRACK_COUNTER, PID, .name = NAME("queue \"depth\"")), "", "queue \"depth\"", at,
	    0, .kind = EVENT_COUNTER,
	    .value = number == 3   ? NAN
		     : number == 4 ? -INFINITY
				   : number + 0.5);
	ADD(TRACK(TRACK_COUNTER, CHILD, .name = NAME("bytes")), "", "bytes", at, 0,
	    .kind = EVENT_COUNTER, .value = number * 1000);
}

static void add_oddities(uint64_t end)
{
	track_id thread = TRACK(TRACK_THREAD, PID, SLEEPER);

	STATE(SLEEPER, STATE_BLOCKED, 0, end, ARGS(TEXT(KEY_STATE, "S")), .unfinished = true);
	ADD(thread, CAT_SCOPE, "wait", 5, end - 5, .unfinished = true);
	ADD(thread, CAT_SCOPE, "q\"b\\n\n\x01\xff<b>\xc3\xa9", 10, STEP,
	    ARGS(UINT("most", UINT64_MAX), { NAME("least"), ARG_INT, .i = INT64_MIN },
		 { NAME("nan"), ARG_DOUBLE, .d = NAN }, { NAME("huge"), ARG_DOUBLE, .d = 1e300 },
		 { NAME("yes"), ARG_BOOL, .u = 1 }, TEXT("k\"ey", "a\"\\\n\xfe")));
	ADD(thread, CAT_SCOPE, "no time", 2 * STEP, 0);
	for (int depth = 0; depth < 600; depth++)
		ADD(TRACK(TRACK_THREAD, CHILD, CHILD + 1), CAT_FUNC, "recurse", depth,
		    STEP - 2 * depth);
	/* A missed switch leaves a span that covers other threads' turns. */
	ADD(TRACK(TRACK_CPU, .index = 1), CAT_SCHED, "child", 10, 3 * STEP,
	    ARGS(UINT(KEY_TID, CHILD)));
	timeline_add_loss(timeline, "scopes", BASE + 2 * STEP, 1234);
	timeline_source(timeline, "scopes")->events = 5678;
	timeline_warn(timeline, "a \"warning\" to <b>show</b>");
	timeline_set_label(timeline, 0, NAME("batch"), NAME("32"));
}

static void describe(uint64_t end)
{
	struct timeline_info *info = timeline_info(timeline);

	info->start = info->start_monotonic_ns = BASE;
	info->end = BASE + end;
	info->start_unix_ns = 1700000000 * NS_PER_S;
	info->host = NAME("node:7");
	info->kernel_release = NAME("6.1.0");
	info->machine = NAME("x86_64");
	timeline_process(timeline, PID)->name = timeline_thread(timeline, PID, MAIN)->name =
		NAME("trainer");
	timeline_process(timeline, CHILD)->name = timeline_thread(timeline, CHILD, CHILD)->name =
		NAME("child");
	timeline_thread(timeline, PID, LOADER)->name = NAME("loader");
	timeline_thread(timeline, PID, SLEEPER)->name = NAME("sleeper");
	timeline_thread(timeline, STRANGER, STRANGER)->name = NAME("stranger");
}

int main(int argc, char **argv)
{
	int steps = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 10;
	struct export_target target = { .guide = stderr,
					.xspace_limit =
						argc > 3 ? strtoull(argv[3], NULL, 10) : 0 };
	export_formats formats;
	struct error error;

	timeline = timeline_new(-1);
	describe(steps * STEP);
	for (int step = 0; step < steps; step++) {
		add_step(step);
		add_scheduling(step * STEP, step + 1 == steps);
	}
	add_oddities(steps * STEP);
	if (timeline_seal(timeline, &error) || folder_open(argv[1], &target.folder, &error) ||
	    export_parse_formats("chrome,perfetto,xspace", &formats, &error) ||
	    export_to_target(timeline, &target, &formats, &error))
		return error_report(&error);
	folder_close(target.folder);
	timeline_free(timeline);
	return 0;
}
