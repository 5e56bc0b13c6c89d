/*
 * Prints the HTML report of a made-up timeline.
 *
 *	synthetic_page named TEXT	TEXT is every name that a target or a host can choose
 *	synthetic_page huge STEPS	too much of everything, with 201 spans in each step
 *	synthetic_page long		times beyond 2^53 ns
 */
#include <math.h>
#include <stdio.h>

#include "analysis/html/html.h"
#include "base/units.h"
#include "sources/pcie/tables.h"
#include "timeline/rows.h"
#include "timeline/vocabulary.h"

#define BASE 987654321098765ULL
#define PID 100
#define STEP NS_PER_MS
#define STEP_OPS 100
#define SLOW_STEP 77
#define THREADS 2000
#define NAMES 100000
#define COUNTERS 3000
#define SAMPLES 100000

static struct timeline *timeline;

#define TRACK(...) timeline_track(timeline, (struct track){ __VA_ARGS__ })

static name_id text(const char *name)
{
	return timeline_intern(timeline, name);
}

static name_id numbered(const char *prefix, uint64_t number)
{
	char *name = xasprintf("%s%lu", prefix, number);
	name_id id = text(name);

	free(name);
	return id;
}

static void add(track_id track, name_id category, name_id name, uint64_t start, uint64_t length,
		const struct arg *arg)
{
	timeline_add(timeline, track,
		     &(struct event){ .name = name,
				      .category = category,
				      .start = BASE + start,
				      .duration = length,
				      .args = arg,
				      .arg_count = !!arg });
}

static void add_value(name_id counter, uint64_t time, double value)
{
	timeline_add(timeline, TRACK(TRACK_COUNTER, PID, .name = counter),
		     &(struct event){ EVENT_COUNTER, .name = counter, .start = BASE + time,
				      .value = value });
}

static stack_id call(stack_id caller, name_id function)
{
	return stack_push(timeline, caller,
			  &(struct stack_frame){ FRAME_NATIVE, function, function });
}

static void add_sample(stack_id stack, uint64_t weight)
{
	struct arg args[] = { { text(KEY_STACK), ARG_UINT, .u = stack },
			      { text(KEY_WEIGHT_NS), ARG_UINT, .u = weight } };

	for (const char *const *kind = (const char *[]){ SAMPLE_ON_CPU, SAMPLE_OFF_CPU, NULL };
	     *kind; kind++)
		timeline_add(timeline, TRACK(TRACK_SAMPLES, PID, PID),
			     &(struct event){ EVENT_INSTANT, .name = text(*kind), .start = BASE,
					      .args = args, .arg_count = ARRAY_SIZE(args) });
}

static void add_row(const char *table, const char *key, const char *name)
{
	row_set(timeline, rows_put(timeline, table, key),
		FIELDS(field_text("address", key), field_text("parent", name),
		       field_text("name", name), field_text("kind", name), field_text("peer", name),
		       field_text("text", name), field_text("severity", name),
		       field_text("link_state", "degraded"), field_double("speed_gts", 8),
		       field_uint("width", 4), field_double("max_speed_gts", 16),
		       field_uint("max_width", 16), field_uint("errors", 2),
		       field_text("error_types", name)));
}

/* Everything that is no event. `number` tells entries apart. */
static void add_facts(const char *name, uint32_t number)
{
	static const char *const tables[] = { "network.flows", TABLE_GPUS, PCIE_DEVICES,
					      PCIE_BRIDGES, PCIE_FINDINGS };
	const char *key = number ? timeline_text(timeline, numbered("", number)) : name;
	name_id id = text(name);

	*timeline_process(timeline, PID + number) =
		(struct timeline_process){ PID + number, id, id, true };
	timeline_source(timeline, key)->reason = id;
	timeline_source(timeline, key)->status = SOURCE_PARTIAL;
	timeline_set_label(timeline, 0, text(key), id);
	timeline_warn(timeline, "%s %s", key, name);
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		add_row(tables[i], key, name);
}

static uint64_t make_named(const char *name)
{
	name_id id = text(name);
	struct arg arg = arg_of_text(id, name);
	track_id thread = TRACK(TRACK_THREAD, PID, PID);

	timeline_info(timeline)->host = timeline_thread(timeline, PID, PID)->name = id;
	timeline_info(timeline)->truncated = true;
	add_facts(name, 0);
	add(thread, text(CAT_STEP), id, 0, STEP, &arg);
	add(thread, id, id, 0, STEP - 1, &arg);
	add(TRACK(TRACK_THREAD_STATE, PID, PID), text(CAT_SCHED), text(STATE_RUNNING), 0, STEP,
	    NULL);
	add(TRACK(TRACK_ASYNC, PID, .name = id), id, id, 0, STEP, &arg);
	add_value(id, 0, 7);
	add_value(id, STEP / 2, NAN);
	add_sample(call(STACK_EMPTY, id), STEP);
	timeline_add_loss(timeline, name, BASE, 1234);
	return STEP;
}

static uint64_t add_steps(uint64_t steps)
{
	track_id thread = TRACK(TRACK_THREAD, PID, PID),
		 states = TRACK(TRACK_THREAD_STATE, PID, PID);
	name_id scope = text(CAT_SCOPE), op = text("op"), inner = text("inner"), key = text("id");
	uint64_t now = 0;

	for (uint64_t step = 0; step < steps; step++) {
		uint64_t length = step == SLOW_STEP ? 3 * STEP : STEP, each = length / STEP_OPS;

		add(thread, text(CAT_STEP), text("train"), now, length, NULL);
		add(states, text(CAT_SCHED), text(STATE_RUNNING), now, length / 4, NULL);
		add(states, text(CAT_SCHED), text(STATE_RUNNABLE), now + length / 4, length / 4 * 3,
		    NULL);
		for (uint64_t end = now + length; now < end; now += each) {
			add(thread, scope, op, now + 1, each / 2,
			    &(struct arg){ key, ARG_UINT, .u = now });
			add(thread, scope, inner, now + 2, each / 4, NULL);
		}
	}
	return now;
}

static void add_crowds(uint64_t end)
{
	for (uint32_t tid = PID + 1; tid < PID + THREADS; tid++) {
		for (uint64_t at = 0; at < 50; at++)
			add(TRACK(TRACK_THREAD, PID, tid), 0,
			    numbered("name ", (tid * 50 + at) % NAMES), at * (end / 50),
			    end / 100000, NULL);
		add(TRACK(TRACK_THREAD_STATE, PID, tid), text(CAT_SCHED), text(STATE_RUNNING), 0,
		    end / 2, NULL);
	}
	for (uint64_t i = 0; i < NAMES; i++)
		add(TRACK(TRACK_ASYNC, PID), 0, numbered("request ", i), i * (end / NAMES / 2),
		    end / 2000, NULL);
	for (uint64_t i = 0; i < COUNTERS * 100UL; i++)
		add_value(numbered("counter ", i % COUNTERS), i * (end / COUNTERS / 100),
			  -1e-100 / (double)(i + 3));
	for (uint64_t i = 0; i < SAMPLES; i++)
		add_value(text("spiky"), i * (end / SAMPLES),
			  i == 12345                               ? 9000
			  : i > SAMPLES / 2 && i < SAMPLES * 3 / 4 ? NAN
								   : 1);
}

static uint64_t make_huge(uint64_t steps)
{
	uint64_t end = add_steps(steps);
	char *wide = xcalloc(MIB + 1, 1);
	stack_id deep = STACK_EMPTY;

	add_crowds(end);
	memset(wide, '<', MIB);
	for (uint64_t depth = 0; depth < 600; depth++)
		add(TRACK(TRACK_THREAD, PID, PID + 1), 0,
		    depth < 5 ? numbered(wide, depth) : text("recurse"), depth, end / 2 - 2 * depth,
		    &(struct arg[]){ arg_of_text(text("text"), depth < 5 ? wide : "") }[0]);
	for (uint64_t i = 0; i < NAMES; i++) {
		deep = call(deep, text("recurse"));
		add_sample(
			call(call(STACK_EMPTY, numbered("caller ", i % 300)), numbered("name ", i)),
			i);
	}
	add_sample(deep, NS_PER_S);
	add_facts(wide, 1);
	wide[200] = '\0';
	for (uint32_t i = 2; i < 500; i++)
		add_facts(wide, i);
	free(wide);
	return end;
}

static uint64_t make_long(void)
{
	track_id thread = TRACK(TRACK_THREAD, PID, PID);

	add(thread, 0, text("early"), 1, (1ULL << 60) + 1, NULL);
	add(thread, 0, text("late"), (1ULL << 61) + 3, (1ULL << 60) + 5, NULL);
	return 1ULL << 62;
}

int main(int argc, char **argv)
{
	struct writer page = WRITER_IN_MEMORY;
	struct summary summary;
	struct error error;

	timeline = timeline_new(-1);

	uint64_t length = argc < 3                        ? make_long()
			  : strcmp(argv[1], "named") == 0 ? make_named(argv[2])
							  : make_huge(strtoull(argv[2], NULL, 10));

	timeline_info(timeline)->start = BASE;
	timeline_info(timeline)->end = BASE + length;
	if (timeline_seal(timeline, &error) || summary_compute(&summary, timeline, &error) ||
	    html_encode(&summary, NULL, &page, &error))
		return error_report(&error);
	fwrite(page.bytes, 1, page.used, stdout);
	writer_free(&page);
	summary_free(&summary);
	timeline_free(timeline);
	return 0;
}
