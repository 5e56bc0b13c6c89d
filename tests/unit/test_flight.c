/* Triggers and the follower of spans, on made-up spans and records. */
#include <fcntl.h>
#include <glob.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/varint.h"
#include "bpf/scopes.h"
#include "flight/triggers.h"
#include "rolling/spans/state.h"
#include "tests/unit/unit.h"

#define PID 100
#define TID 101
#define BUFFER 0x1000
#define MS(count) (1000 * NS_PER_S + (count)*NS_PER_MS)

static struct triggers *triggers_of(const char *text, const char *step)
{
	struct flight_options options = { 10 * NS_PER_S, { &text, 1 } };
	struct triggers *triggers;
	struct error error;

	assert_int_equal(triggers_new(&options, step, &triggers, &error), 0);
	return triggers;
}

static bool names(const char *text, const char *step, const char *category, const char *name)
{
	struct triggers *triggers = triggers_of(text, step);
	bool unseen =
		triggers_name(triggers, &(struct span_title){ text_of(category), text_of(name) });

	triggers_free(triggers);
	return !unseen;
}

static void test_names_as_people_write_them(void **state)
{
	assert_true(names("  read batch  >=  1.5 s ", NULL, "io", "read batch"));
	assert_false(names("train>1s", NULL, "", "training"));
	assert_false(names("train>1s", NULL, "", "trai"));
	assert_true(names("f<g<int>>>1ms", NULL, "", "f<g<int>>(int, char)"));
	assert_true(names("a::operator>>1ms", NULL, "", "a::operator>(a const&)"));
	assert_true(names("a::operator[]>1ms", NULL, "", "a::operator[](int)"));
	assert_true(names("*::run>1ms", NULL, "", "(anonymous namespace)::run(void (*)(int))"));
	assert_false(names("aten::*mm>1ms", NULL, "", "aten::mm_out"));
	assert_true(names("step>1s", NULL, "step", "train"));
	assert_false(names("step>1s", "serve", "step", "train"));
	assert_true(names("step>1s", "serve", "", "serve(int)"));
}

static void lasts(struct triggers *triggers, uint64_t from, uint64_t to, bool is_open)
{
	triggers_lasted(
		triggers,
		&(struct lasting_span){
			{ text_of(""), text_of("train") }, PID, TID, MS(from), MS(to), is_open });
}

/* Returns the milliseconds of the span that is saved then, or 0. */
static uint64_t saved_at(struct triggers *triggers, uint64_t end)
{
	struct rolling_extent window = { MS(0), MS(end) - 10 * NS_PER_S, MS(end) };

	if (!triggers_are_due(triggers, window))
		return 0;

	struct breach breach = triggers_settle(triggers, window);

	return (breach.end - breach.start) / NS_PER_MS;
}

static void test_an_incident_is_saved_once(void **state)
{
	struct triggers *triggers = triggers_of("train>200ms", NULL);

	lasts(triggers, 0, 200, false);
	assert_int_equal(saved_at(triggers, 1000), 0);
	lasts(triggers, 1500, 1800, false);
	assert_int_equal(saved_at(triggers, 2000), 0);
	assert_int_equal(saved_at(triggers, 3000), 300);
	for (uint64_t time = 3000; time < 60000; time += 1000) {
		lasts(triggers, time, time + 400, false);
		assert_int_equal(saved_at(triggers, time + 1000), 0);
	}
	lasts(triggers, 60000, 60700, false);
	assert_int_equal(saved_at(triggers, 62000), 700);
	lasts(triggers, 71000, 71250, false);
	assert_int_equal(saved_at(triggers, 72000), 250);
	triggers_free(triggers);
}

static void test_an_open_span_is_waited_for_until_it_fills_the_window(void **state)
{
	struct triggers *triggers = triggers_of("train>200ms", NULL);

	for (uint64_t time = 1000; time < 100000; time += 1000) {
		lasts(triggers, 500, time, true);
		assert_int_equal(saved_at(triggers, time), time == 11000 ? 10500 : 0);
	}
	lasts(triggers, 500, 100000, false);
	assert_int_equal(saved_at(triggers, 101000), 0);
	lasts(triggers, 101000, 102000, true);
	assert_int_equal(saved_at(triggers, 102000), 0);
	lasts(triggers, 101000, 105000, false);
	assert_int_equal(saved_at(triggers, 106000), 4000);
	triggers_free(triggers);
}

struct rig {
	struct span_watcher watcher;
	struct follower *follower;
	unsigned open, ended;
	uint64_t tick, time, second; /* in ticks */
};

static void count_span(void *context, const struct lasting_span *span)
{
	struct rig *rig = context;

	++*(span->is_open ? &rig->open : &rig->ended);
}

static void ignore_name(void *context, const struct span_title *title)
{
	free(xstrndup(title->name.bytes, title->name.length));
}

static void ignore_exit(void *context, const struct ended_process *process)
{
}

static void give_thread(struct rig *rig, unsigned kind, uint64_t time)
{
	struct thread_record record = { { .kind = kind, .tid = TID, .time = time }, PID, TID };

	follower_take(rig->follower, &record.header, sizeof(record));
}

static int set_up(void **state)
{
	struct rig *rig = *state = xcalloc(1, sizeof(*rig));

	rig->watcher = (struct span_watcher){ rig,         100 * NS_PER_MS, true,
					      ignore_name, count_span,      ignore_exit };
	rig->follower = follower_new(&rig->watcher);
	usleep(5000);

	struct clock_snapshot first = rig->follower->first, now = clock_take_snapshot();

	rig->tick = now.ticks;
	rig->time = now.boot_ns;
	rig->second = (now.ticks - first.ticks) * NS_PER_S / (now.boot_ns - first.boot_ns);
	give_thread(rig, RECORD_THREAD_FOUND, now.boot_ns);
	return 0;
}

static int tear_down(void **state)
{
	struct rig *rig = *state;

	follower_free(rig->follower);
	free(rig);
	return 0;
}

/* Batch N starts N seconds in, and has one event: the first a BEGIN, and others an instant. */
static void give_batch(struct rig *rig, uint64_t sequence, bool has_end)
{
	struct scopes_piece *piece = xcalloc(1, sizeof(*piece) + 128);
	const uint64_t numbers[] = { sequence ? EBPROF_TAG_INSTANT : EBPROF_TAG_BEGIN,
				     0,
				     0,
				     1,
				     'x',
				     0,
				     EBPROF_TAG_END,
				     1,
				     BUFFER,
				     rig->tick };
	uint8_t *end = piece->data;

	for (size_t i = 0; i < (has_end ? ARRAY_SIZE(numbers) : 6); i++)
		end = varint_put(end, numbers[i]);
	*piece = (struct scopes_piece){ { SOURCE_ID_SCOPES, SCOPES_PIECE, .time = rig->time },
					PID,
					TID,
					BUFFER,
					{ 1, sequence, sequence, rig->tick + sequence * rig->second,
					  1ULL << 32 | (end - piece->data) } };
	follower_take(rig->follower, &piece->header, sizeof(*piece) + (end - piece->data));
	free(piece);
}

/* Returns how many spans are open then. */
static unsigned pass_a_second(struct rig *rig)
{
	rig->open = 0;
	rig->time += NS_PER_S;
	follower_checkpoint(rig->follower, rig->time, rig->time);
	return rig->open;
}

static void test_a_batch_that_comes_again_reopens_nothing(void **state)
{
	struct rig *rig = *state;

	give_batch(rig, 0, false);
	assert_int_equal(pass_a_second(rig), 1);
	give_batch(rig, 1, true);
	give_batch(rig, 0, false);
	assert_int_equal(pass_a_second(rig), 0);
	assert_int_equal(rig->ended, 1);
}

static void test_an_end_may_overtake_its_beginning(void **state)
{
	struct rig *rig = *state;

	give_batch(rig, 1, true);
	give_batch(rig, 0, false);
	assert_int_equal(pass_a_second(rig), 0);
	assert_int_equal(rig->ended, 1);
}

static void test_a_span_whose_end_may_be_lost_is_no_hang(void **state)
{
	struct rig *rig = *state;

	give_batch(rig, 0, false);
	give_batch(rig, 1, false);
	assert_int_equal(pass_a_second(rig), 1);
	give_batch(rig, 3, false);
	assert_int_equal(pass_a_second(rig), 0);
	assert_int_equal(rig->ended, 0);
}

static void test_a_span_ends_with_its_thread_and_is_forgotten(void **state)
{
	struct rig *rig = *state;

	give_batch(rig, 0, false);
	assert_int_equal(pass_a_second(rig), 1);
	give_thread(rig, RECORD_THREAD_EXIT, rig->time);
	for (int i = 0; i < 2 * LINGER; i++)
		assert_int_equal(pass_a_second(rig), 0);
	assert_int_equal(rig->ended, 1);
	assert_int_equal(rig->follower->bytes + rig->follower->lives.threads.count, 0);
}

static uint64_t seed;

static void give_mutated(void *context, const struct record_header *record, size_t size)
{
	struct rig *rig = context;

	for (int round = 0; round < 8; round++) {
		uint8_t *copy = memcpy(xcalloc(1, size), record, size);

		for (int i = 0; i < round; i++)
			copy[1 + random_below(&seed, size - 1)] = random_below(&seed, 256);
		follower_take(rig->follower, (const void *)copy, size);
		free(copy);
	}
}

/* A target controls what is in its records. The sanitizers watch. */
static void test_nothing_in_a_record_breaks_the_follower(void **state)
{
	struct rig *rig = *state;
	int window = memfd_create("window", 0);
	struct error error;
	glob_t kept;

	rig->follower->first = (struct clock_snapshot){ 0 };
	rig->watcher.shortest = rig->follower->shortest = 1;
	assert_int_equal(glob("tests/data/format-1*.ebprof", 0, NULL, &kept), 0);
	for (size_t i = 0; i < kept.gl_pathc; i++) {
		int fd = open(kept.gl_pathv[i], O_RDONLY);
		struct cut cut = { .start = 1, .end = UINT64_MAX };

		assert_int_equal(
			capture_read(fd, "kept", give_mutated, rig, &(uint64_t){ 0 }, &error), 0);
		cut_open(&cut, window);
		follower_cut(rig->follower, &cut);
		assert_int_equal(cut_close(&cut), 0);
		pass_a_second(rig);
		close(fd);
	}
	assert_true(rig->ended > 1000);
	globfree(&kept);
	close(window);
}

#define WITH_RIG(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_names_as_people_write_them),
		cmocka_unit_test(test_an_incident_is_saved_once),
		cmocka_unit_test(test_an_open_span_is_waited_for_until_it_fills_the_window),
		WITH_RIG(test_a_batch_that_comes_again_reopens_nothing),
		WITH_RIG(test_an_end_may_overtake_its_beginning),
		WITH_RIG(test_a_span_whose_end_may_be_lost_is_no_hang),
		WITH_RIG(test_a_span_ends_with_its_thread_and_is_forgotten),
		WITH_RIG(test_nothing_in_a_record_breaks_the_follower),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
