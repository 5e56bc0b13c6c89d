#include "sources/mpi/decoder.h"

#include <stdio.h>

#include "base/table.h"
#include "base/units.h"
#include "bpf/mpi.h"
#include "sources/mpi/collectives.h"
#include "timeline/collectives.h"
#include "timeline/vocabulary.h"

/* On one thread. At this rate the probes cost a few percent. */
#define MANY_CALLS_A_SECOND 10000

struct mpi_thread {
	struct mpi_call open; /* the latest that was saved as open, unless it has ended */
	uint64_t left;        /* the start of the latest whose end was not seen */
	uint64_t calls;
};

struct mpi_decoding {
	struct decoding *decoding;
	struct timeline *timeline;
	struct table threads; /* by tid */
};

static void *create(struct decoding *decoding)
{
	struct mpi_decoding *self = xcalloc(1, sizeof(*self));

	*self = (struct mpi_decoding){ decoding, decoding_timeline(decoding),
				       TABLE_OF(uint32_t, struct mpi_thread) };
	return self;
}

static void add(struct mpi_decoding *self, const struct mpi_call *call, uint64_t duration)
{
	struct track thread = { .kind = TRACK_THREAD, .pid = call->pid, .tid = call->header.tid };
	struct event event = {
		.name = timeline_intern(self->timeline, mpi_collectives[call->collective].name),
		.category = timeline_intern(self->timeline, CAT_MPI),
		.start = call->header.time,
		.duration = duration,
		.unfinished = call->header.kind != MPI_CALL_RETURNED,
	};
	char communicator[24] = "world";

	if (!(call->flags & MPI_CALL_IN_WORLD))
		snprintf(communicator, sizeof(communicator), "%#llx", call->communicator);
	decoding_add_with(self->decoding, timeline_track(self->timeline, thread), &event,
			  FIELDS(field_if(call->flags & MPI_CALL_HAS_BYTES,
					  field_uint(KEY_BYTES, call->bytes)),
				 field_if(call->flags & MPI_CALL_HAS_COMMUNICATOR,
					  field_text(KEY_COMMUNICATOR, communicator))));
}

static bool is_call(const struct record_header *header, size_t size)
{
	return header->kind <= MPI_CALL_END_UNSEEN && size >= sizeof(struct mpi_call) &&
	       ((const struct mpi_call *)header)->collective < mpi_collective_count;
}

static void survey(void *context, const struct record_header *header, size_t size)
{
	struct mpi_decoding *self = context;

	if (!is_call(header, size) || header->kind != MPI_CALL_OPEN)
		return;

	struct mpi_thread *thread = table_put(&self->threads, &header->tid);

	if (header->time >= thread->open.header.time)
		thread->open = *(const struct mpi_call *)header;
}

static void decode(void *context, const struct record_header *header, size_t size)
{
	struct mpi_decoding *self = context;
	const struct mpi_call *call = (const void *)header;

	if (header->kind <= MPI_CALL_END_UNSEEN && size < sizeof(*call))
		decoding_malformed(self->decoding);
	if (!is_call(header, size) || header->kind == MPI_CALL_OPEN)
		return;

	struct mpi_thread *thread = table_put(&self->threads, &header->tid);

	if (header->time >= thread->open.header.time)
		thread->open.header.time = 0;
	if (header->kind == MPI_CALL_END_UNSEEN) {
		if (header->time == thread->left)
			return;
		thread->left = header->time;
	}
	thread->calls++;
	add(self, call, call->duration);
}

static void finish(void *context)
{
	struct mpi_decoding *self = context;
	const struct timeline_info *info = timeline_info(self->timeline);
	double seconds = (double)(info->end - info->start) / NS_PER_S;
	const struct mpi_thread *thread;
	uint32_t tid;

	for (size_t at = 0; (thread = table_next(&self->threads, &at, &tid));) {
		uint64_t start = thread->open.header.time;
		uint64_t end = decoding_thread_end(self->decoding, tid, start);

		if (start && end > start)
			add(self, &thread->open, end - start);
		if ((double)thread->calls > MANY_CALLS_A_SECOND * seconds)
			timeline_warn(
				self->timeline,
				"a rank made over %s collectives a second, and the probes add "
				"a few microseconds to each, so it was slower than usual; "
				"--sources -mpi leaves the probes out",
				format_count(MANY_CALLS_A_SECOND).text);
	}
	table_free(&self->threads);
	free(self);
}

const struct decoder mpi_decoder = { create, survey, decode, finish };
