#include "record/journal.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/vec.h"
#include "capture/append.h"
#include "capture/format.h"

#define MAX_WAITING_BYTES (256 * MIB)

struct journal {
	struct capture_writer *writer;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	byte_list waiting;
	pid_t thread_id;
	bool released, ending;
};

static void write_frames(struct capture_writer *writer, const byte_list *frames)
{
	size_t start = 0, end = 0;

	while (end < frames->count) {
		size_t next = frame_bytes(((struct frame_header *)(frames->items + end))->size);

		if (end + next - start > CHUNK_MAX_BYTES) {
			capture_writer_append(writer, JOURNAL_STREAM, frames->items + start,
					      end - start);
			start = end;
		}
		end += next;
	}
	capture_writer_append(writer, JOURNAL_STREAM, frames->items + start, end - start);
}

static void *run(void *context)
{
	struct journal *journal = context;

	pthread_mutex_lock(&journal->lock);
	journal->thread_id = gettid();
	pthread_cond_broadcast(&journal->changed);
	for (;;) {
		while (!journal->ending && !(journal->released && journal->waiting.count))
			pthread_cond_wait(&journal->changed, &journal->lock);
		if (!journal->released || !journal->waiting.count)
			break;

		byte_list frames = journal->waiting;

		journal->waiting = (byte_list){ 0 };
		pthread_mutex_unlock(&journal->lock);
		write_frames(journal->writer, &frames);
		vec_free(&frames);
		pthread_mutex_lock(&journal->lock);
	}
	pthread_mutex_unlock(&journal->lock);
	return NULL;
}

struct journal *journal_new(struct capture_writer *writer)
{
	struct journal *journal = xcalloc(1, sizeof(*journal));

	*journal = (struct journal){ .writer = writer,
				     .lock = PTHREAD_MUTEX_INITIALIZER,
				     .changed = PTHREAD_COND_INITIALIZER };

	int failure = pthread_create(&journal->thread, NULL, run, journal);

	if (failure) {
		free(journal);
		errno = failure;
		return NULL;
	}
	return journal;
}

static void raise_flag(struct journal *journal, bool *flag)
{
	pthread_mutex_lock(&journal->lock);
	*flag = true;
	pthread_cond_broadcast(&journal->changed);
	pthread_mutex_unlock(&journal->lock);
}

void journal_release(struct journal *journal)
{
	raise_flag(journal, &journal->released);
}

bool journal_add(struct journal *journal, const struct record_header *record, size_t size,
		 const void *tail, size_t tail_size)
{
	pthread_mutex_lock(&journal->lock);

	bool fits = size + tail_size <= CHUNK_MAX_BYTES - sizeof(struct frame_header) &&
		    journal->waiting.count < MAX_WAITING_BYTES;

	if (fits) {
		frames_add(&journal->waiting, record, size, tail, tail_size);
		pthread_cond_broadcast(&journal->changed);
	}
	pthread_mutex_unlock(&journal->lock);
	return fits;
}

pid_t journal_thread_id(struct journal *journal)
{
	pthread_mutex_lock(&journal->lock);
	while (!journal->thread_id)
		pthread_cond_wait(&journal->changed, &journal->lock);
	pthread_mutex_unlock(&journal->lock);
	return journal->thread_id;
}

void journal_free(struct journal *journal)
{
	if (!journal)
		return;
	raise_flag(journal, &journal->ending);
	pthread_join(journal->thread, NULL);
	vec_free(&journal->waiting);
	free(journal);
}
