#include "analysis/path/followers.h"

#include <stdio.h>
#include <sys/param.h>

#include "timeline/rows.h"
#include "timeline/vocabulary.h"

#define FEW_FOLLOWERS 1024UL
#define MAX_FUTEX_USERS (1U << 18)
#define NO_TRACK UINT32_MAX

struct known_thread {
	name_id name;
	const struct thread_times *times; /* NULL if it was not recorded */
	bool dispatches;                  /* its process has steps, or none has */
};

struct thread_tracks {
	const struct thread_times *times;
	track_id spans, states, samples;
	struct follower *follower;
};

static void index_threads(struct followers *all)
{
	struct summary *summary = all->summary;
	struct table stepping = TABLE_OF(uint32_t, bool);

	vec_for_each(thread, &summary->info->threads)
		*(struct known_thread *)table_put(&all->threads, &thread->tid) =
			(struct known_thread){ thread->name };
	vec_for_each(thread, &summary->threads)
		if (thread->step_ns && all->span_names.by_steps)
			table_put(&stepping, &thread->pid);
	vec_for_each(thread, &summary->threads) {
		struct known_thread *known = table_put(&all->threads, &thread->tid);

		/* A waker has no pid, so where a tid was used twice the busier thread has it. */
		if (!known->times)
			*known =
				(struct known_thread){ thread->name, thread,
						       !stepping.count ||
							       table_get(&stepping, &thread->pid) };
		*(struct thread_tracks *)table_put(&all->tracks,
						   (uint32_t[]){ thread->pid, thread->tid }) =
			(struct thread_tracks){ thread, NO_TRACK, NO_TRACK, NO_TRACK };
	}
	table_free(&stepping);
}

static void index_tracks(struct followers *all)
{
	const struct timeline *timeline = all->summary->timeline;

	for (track_id id = 0; id < timeline_track_count(timeline); id++) {
		const struct track *track = timeline_track_at(timeline, id);
		struct thread_tracks *known =
			table_get(&all->tracks, (uint32_t[]){ track->pid, track->tid });

		if (!known)
			continue;
		if (track->kind == TRACK_THREAD)
			known->spans = id;
		else if (track->kind == TRACK_THREAD_STATE)
			known->states = id;
		else if (track->kind == TRACK_SAMPLES)
			known->samples = id;
	}
}

void followers_init(struct followers *all, struct summary *summary, const struct account *account,
		    struct error *error)
{
	struct timeline *timeline = summary->timeline;

	*all = (struct followers){ summary,
				   .state_names = state_names_of(timeline),
				   .on_cpu = timeline_intern(timeline, SAMPLE_ON_CPU),
				   .off_cpu = timeline_intern(timeline, SAMPLE_OFF_CPU),
				   .key_stack = timeline_intern(timeline, KEY_STACK),
				   .key_reason = timeline_intern(timeline, KEY_WAIT_REASON),
				   .traits = stack_traits_of_all(timeline),
				   .threads = TABLE_OF(uint32_t, struct known_thread),
				   .tracks = TABLE_OF(uint32_t[2], struct thread_tracks),
				   .futex_users = TABLE_OF(uint32_t[2], bool),
				   .sweep_at = FEW_FOLLOWERS,
				   .error = error };
	span_names_init(&all->span_names, timeline, account);
	index_threads(all);
	index_tracks(all);
}

static void note_failure(struct followers *all, int failure)
{
	all->failure = all->failure ?: failure;
}

static void close_follower(struct followers *all, struct follower *follower)
{
	struct thread_tracks *known = table_get(
		&all->tracks, (uint32_t[]){ follower->thread->pid, follower->thread->tid });

	note_failure(all, open_spans_close(&follower->spans, all->error));
	note_failure(all, timeline_cursor_close(follower->states, all->error));
	note_failure(all, timeline_cursor_close(follower->on_cpu_samples.cursor, all->error));
	note_failure(all, timeline_cursor_close(follower->off_cpu_samples.cursor, all->error));
	known->follower = NULL;
	free(follower);
}

int followers_close(struct followers *all)
{
	vec_for_each(follower, &all->open)
		close_follower(all, *follower);
	vec_free(&all->open);
	table_free(&all->threads);
	table_free(&all->tracks);
	table_free(&all->futex_users);
	span_names_free(&all->span_names);
	free(all->traits);
	return all->failure;
}

void followers_sweep(struct followers *all, uint64_t now)
{
	size_t kept = 0;

	if (all->open.count < all->sweep_at)
		return;
	vec_for_each(follower, &all->open)
		if ((*follower)->thread->last_seen < now)
			close_follower(all, *follower);
		else
			all->open.items[kept++] = *follower;
	all->open.count = kept;
	all->sweep_at = MAX(FEW_FOLLOWERS, 2 * kept);
}

static struct thread_state read_state(struct followers *all, struct follower *follower)
{
	const struct event *span = follower->states ? timeline_cursor_next(follower->states) : NULL;

	return span ? thread_state_read(&all->state_names, span) : (struct thread_state){ 0 };
}

static struct follower *open_follower(struct followers *all, const struct thread_tracks *known)
{
	struct timeline *timeline = all->summary->timeline;
	struct follower *follower = xcalloc(1, sizeof(*follower));
	char pid[16];

	snprintf(pid, sizeof(pid), "%u", known->times->pid);
	follower->thread = known->times;
	follower->is_python = rows_find(timeline, TABLE_PYTHON, pid) != NULL;
	follower->has_steps = known->times->step_ns && all->span_names.by_steps;
	follower->on_cpu = follower->asleep = &all->traits[STACK_EMPTY];
	if (known->spans != NO_TRACK)
		open_spans_start(&follower->spans, &all->span_names, known->spans);
	if (known->states != NO_TRACK)
		follower->states = timeline_cursor_open_flat(timeline, known->states);
	if (known->samples != NO_TRACK) {
		follower->on_cpu_samples.cursor =
			timeline_cursor_open_flat(timeline, known->samples);
		follower->off_cpu_samples.cursor =
			timeline_cursor_open_flat(timeline, known->samples);
	}
	follower->next = read_state(all, follower);
	vec_push(&all->open, follower);
	return follower;
}

struct follower *followers_find(struct followers *all, uint32_t pid, uint32_t tid)
{
	struct thread_tracks *known = table_get(&all->tracks, (uint32_t[]){ pid, tid });

	if (known && !known->follower)
		known->follower = open_follower(all, known);
	return known ? known->follower : NULL;
}

struct follower *followers_find_tid(struct followers *all, uint32_t tid)
{
	const struct known_thread *known = table_get(&all->threads, &tid);

	return known && known->times ? followers_find(all, known->times->pid, tid) : NULL;
}

bool followers_is_recorded(const struct followers *all, uint32_t tid)
{
	const struct known_thread *known = table_get(&all->threads, &tid);

	return known && known->times;
}

name_id followers_name_of(const struct followers *all, uint32_t tid)
{
	const struct known_thread *known = table_get(&all->threads, &tid);

	return known ? known->name : 0;
}

bool followers_has_slept_on(const struct followers *all, uint32_t tid, uint32_t futex)
{
	return table_get(&all->futex_users, (uint32_t[]){ tid, futex }) != NULL;
}

static void enter_next_state(struct followers *all, struct follower *follower)
{
	bool was_held_up = thread_state_is_held_up(&follower->state);
	const struct thread_state *state = &follower->state;

	follower->state = follower->next;
	follower->next = read_state(all, follower);
	if (state->mover == MOVER_THREAD && !was_held_up) {
		const struct known_thread *waker = table_get(&all->threads, &state->mover_tid);

		if (waker && waker->times)
			follower->last_handover = state->start;
		if (waker && waker->dispatches)
			follower->last_dispatch = state->start;
	}
	if (state->futex && follower->is_python && all->futex_users.count < MAX_FUTEX_USERS)
		table_put(&all->futex_users, (uint32_t[]){ follower->thread->tid, state->futex });
}

/* Goes on to the first sample of this name that is not before `time`, or stays at the last. */
static void seek_sample(struct followers *all, struct sample_reader *reader, name_id name,
			uint64_t time)
{
	struct timeline *timeline = all->summary->timeline;

	while (reader->cursor && !reader->ended && (!reader->has_sample || reader->time < time)) {
		const struct event *sample = timeline_cursor_next(reader->cursor);
		uint64_t stack;

		reader->ended = !sample;
		if (!sample || sample->name != name ||
		    !event_number(sample, all->key_stack, &stack) || stack >= stack_count(timeline))
			continue;

		const struct arg *reason = event_arg(sample, all->key_reason);
		bool has_reason = reason && reason->type == ARG_TEXT;

		/* Off-CPU time that has no reason has no stack either. */
		if (name == all->off_cpu && !has_reason)
			continue;
		reader->has_sample = true;
		reader->time = sample->start;
		reader->stack = (stack_id)stack;
		reader->reason = event_text_id(timeline, sample, all->key_reason);
	}
}

static void read_samples(struct followers *all, struct follower *follower, uint64_t now,
			 uint64_t *until)
{
	struct sample_reader *on = &follower->on_cpu_samples, *off = &follower->off_cpu_samples;
	const struct thread_state *state = &follower->state;

	seek_sample(all, on, all->on_cpu, now + 1);
	follower->on_cpu = &all->traits[on->stack];
	if (state->state == RUN_RUNNING && on->time > now)
		*until = MIN(*until, on->time);
	if (state->state != RUN_BLOCKED)
		return;
	seek_sample(all, off, all->off_cpu, state->start);

	bool is_its_own = off->has_sample && off->time >= state->start && off->time < state->end;

	follower->asleep = &all->traits[is_its_own ? off->stack : STACK_EMPTY];
	follower->wait_reason = is_its_own ? off->reason : 0;
}

void follower_advance(struct followers *all, struct follower *follower, uint64_t now,
		      uint64_t *until)
{
	while (follower->next.end && follower->next.start <= now)
		enter_next_state(all, follower);
	if (follower->state.end <= now)
		follower->state =
			(struct thread_state){ now, follower->next.end ? follower->next.start
								       : UINT64_MAX };
	*until = MIN(*until, follower->state.end);
	read_samples(all, follower, now, until);
	follower->scope = open_spans_advance(&follower->spans, &all->span_names, now, until);
	follower->is_sampled =
		follower->state.state == RUN_RUNNING && follower->on_cpu_samples.time == *until;
}
