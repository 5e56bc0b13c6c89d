#include "sources/python/check.h"

#include <string.h>

#include "sources/python/reader.h"
#include "target/process.h"

#define MAX_INTERPRETERS 1024
#define THREADS_TO_TRY 8
#define WALKS_TO_TRY 3

struct check {
	pid_t tid;
	const struct python_release *release;
	struct python_process *process;
};

/* 0 if it cannot be read. */
static uint64_t word_at(const struct check *check, uint64_t address)
{
	uint64_t word;

	return process_read_memory(check->tid, address, &word, sizeof(word)) == 0 ? word : 0;
}

/* A program that uses a variable of libpython gets a copy of it, which is then the real one. */
static uint64_t address_of(const struct mapping *mapping, const struct mapping *program,
			   const char *name, uint64_t own)
{
	uint64_t copy = program == mapping ? 0 : elf_file_find_export(program->file->elf, name);

	return copy ? program->load_bias + copy : mapping->load_bias + own;
}

static bool take_published_offsets(const struct check *check)
{
	const struct published_offset *offset = check->release->published;
	uint64_t words[PUBLISHED_SIZE / sizeof(uint64_t)];

	if (!offset->place)
		return true;
	if (process_read_memory(check->tid, check->process->runtime, words, sizeof(words)) != 0 ||
	    memcmp(words, PUBLISHED_COOKIE, sizeof(*words)) != 0 ||
	    (words[1] >> 16 & 0xff) != check->release->layout.minor)
		return false;
	for (; offset->place; offset++) {
		uint64_t value = words[offset->place / sizeof(*words)];
		uint16_t narrow = (uint16_t)value;

		if (narrow != value)
			return false;
		memcpy((char *)&check->process->layout + offset->member, &narrow, sizeof(narrow));
	}
	return true;
}

/* The main one is the oldest, and so the last. */
static uint64_t main_interpreter(const struct check *check)
{
	const struct python_layout *layout = &check->process->layout;
	uint64_t next = word_at(check, check->process->runtime + layout->first_interpreter);
	uint64_t last = 0;

	for (int i = 0; next && i < MAX_INTERPRETERS; i++) {
		last = next;
		next = word_at(check, last + layout->next_interpreter);
	}
	return last;
}

static bool has_sound_gil(const struct check *check, uint64_t interpreter)
{
	struct python_process *process = check->process;
	struct python_gil gil;

	process->gil = check->release->runtime_gil
			       ? process->runtime + check->release->runtime_gil
			       : word_at(check, interpreter + process->layout.interpreter_gil);
	return process_read_memory(check->tid, process->gil, &gil, sizeof(gil)) == 0 &&
	       (gil.locked == 0 || gil.locked == 1) && gil.last_holder % sizeof(uint64_t) == 0 &&
	       gil.last_holder;
}

static bool is_readable(const struct python_stack *stack)
{
	for (size_t i = 0; i < stack->count; i++)
		if (stack->frames[i].code == PYTHON_GAP_UNREADABLE)
			return false;
	return true;
}

/* The thread may be running, so one walk that fails says little. */
static bool has_sound_frames(const struct check *check, uint64_t thread_pointer)
{
	struct python_thread thread = { .tid = check->tid, .pointer = thread_pointer };
	struct python_stack stack;

	for (int i = 0; i < WALKS_TO_TRY; i++) {
		python_read_frames(check->process, thread, NULL, NULL, &stack);
		if (is_readable(&stack))
			return true;
	}
	return false;
}

static const char *check_threads(const struct check *check, uint64_t interpreter, uint64_t thread)
{
	const char *problem = "thread states";

	for (int i = 0; thread && i < THREADS_TO_TRY; i++) {
		uint64_t pointer = word_at(check, thread + check->process->layout.thread_pointer);

		/* A thread pointer points to itself. */
		if (word_at(check, thread + PYTHON_THREAD_INTERPRETER) == interpreter && pointer &&
		    word_at(check, pointer) == pointer) {
			if (has_sound_frames(check, pointer))
				return NULL;
			problem = "frames";
		}
		thread = word_at(check, thread + PYTHON_THREAD_NEXT);
	}
	return problem;
}

enum check_result python_check(pid_t pid, const struct python_interpreter *interpreter,
			       const struct mapping *mapping, const struct mapping *program,
			       struct python_process *process, const char **problem)
{
	struct check check = { process_live_thread(pid),
			       python_release_find(interpreter->major, interpreter->minor),
			       process };

	*process = (struct python_process){
		.runtime = address_of(mapping, program, "_PyRuntime", interpreter->runtime),
		.code_type = address_of(mapping, program, "PyCode_Type", interpreter->code_type),
		.loop = { mapping->load_bias + interpreter->loop, interpreter->loop_size },
		.layout = check.release->layout,
	};

	/* This needs no other offset to be right, and is 0 only while the loader is at work. */
	uint64_t code_size = word_at(&check, process->code_type + PYTHON_TYPE_BASIC_SIZE);

	*problem = "code objects";
	if (code_size != check.release->code_size)
		return code_size ? CHECK_FAILED : CHECK_TOO_EARLY;
	*problem = "published offsets";
	if (!take_published_offsets(&check))
		return CHECK_FAILED;

	uint64_t first = main_interpreter(&check);
	uint64_t thread = first ? word_at(&check, first + process->layout.first_thread) : 0;

	if (!thread)
		return CHECK_TOO_EARLY;
	if (word_at(&check, process->code_type + PYTHON_OBJECT_TYPE) !=
	    address_of(mapping, program, "PyType_Type", interpreter->type_type))
		*problem = "object headers";
	else if (!has_sound_gil(&check, first))
		*problem = "locks";
	else
		*problem = check_threads(&check, first, thread);
	return *problem ? CHECK_FAILED : CHECK_PASSED;
}
