/* Compares ebprof's table for one release of CPython with that release's own headers. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <stddef.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#endif

#include "sources/python/layouts.h"

static int wrong;

static void expect(const char *what, size_t ours, size_t theirs)
{
	if (ours != theirs)
		wrong = printf("%s is %zu, not %zu\n", what, theirs, ours);
}

#define EXPECT(ours, theirs) expect(#theirs, ours, theirs)

static const struct python_layout real = {
	.minor = PY_MINOR_VERSION,
	.first_interpreter = offsetof(_PyRuntimeState, interpreters.head),
	.next_interpreter = offsetof(PyInterpreterState, next),
	.thread_pointer = offsetof(PyThreadState, thread_id),
	.code_file = offsetof(PyCodeObject, co_filename),
	.code_first_line = offsetof(PyCodeObject, co_firstlineno),
	.code_lines = offsetof(PyCodeObject, co_linetable),
	.ascii_size = sizeof(PyASCIIObject),
	.compact_size = sizeof(PyCompactUnicodeObject),
#if PY_MINOR_VERSION == 10
	.first_thread = offsetof(PyInterpreterState, tstate_head),
	.thread_frame = offsetof(PyThreadState, frame),
	.thread_cframe = offsetof(PyThreadState, cframe),
	.cframe_previous = offsetof(CFrame, previous),
	.thread_root_cframe = offsetof(PyThreadState, root_cframe),
	.frame_previous = offsetof(PyFrameObject, f_back),
	.frame_code = offsetof(PyFrameObject, f_code),
	.frame_instruction = offsetof(PyFrameObject, f_lasti),
	.code_name = offsetof(PyCodeObject, co_name),
#else
	.first_thread = offsetof(PyInterpreterState, threads.head),
	.frame_previous = offsetof(_PyInterpreterFrame, previous),
	.frame_owner = offsetof(_PyInterpreterFrame, owner),
	.code_name = offsetof(PyCodeObject, co_qualname),
	.code_first_traceable = offsetof(PyCodeObject, _co_firsttraceable),
	.code_instructions = offsetof(PyCodeObject, co_code_adaptive),
#endif
#if PY_MINOR_VERSION == 11
	.frame_is_entry = offsetof(_PyInterpreterFrame, is_entry),
#endif
#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
	.thread_cframe = offsetof(PyThreadState, cframe),
	.cframe_frame = offsetof(_PyCFrame, current_frame),
	.cframe_previous = offsetof(_PyCFrame, previous),
	.frame_code = offsetof(_PyInterpreterFrame, f_code),
	.frame_instruction = offsetof(_PyInterpreterFrame, prev_instr),
#endif
#if PY_MINOR_VERSION >= 12
	.interpreter_gil = offsetof(PyInterpreterState, ceval.gil),
#endif
#if PY_MINOR_VERSION >= 13
	.thread_frame = offsetof(PyThreadState, current_frame),
	.frame_code = offsetof(_PyInterpreterFrame, f_executable),
	.frame_instruction = offsetof(_PyInterpreterFrame, instr_ptr),
#endif
};

static size_t member_at(const struct python_layout *layout, size_t offset)
{
	return *(const __u16 *)((const char *)layout + offset);
}

#define STATE_WITH(...)                            \
	(((const unsigned char *)&(PyASCIIObject){ \
		.state = { __VA_ARGS__ } })[offsetof(PyASCIIObject, state)])

static void check_constants(void)
{
	EXPECT(PYTHON_STRING_WIDTH(STATE_WITH(.kind = 4)), PyUnicode_4BYTE_KIND);
	EXPECT(PYTHON_STRING_COMPACT, STATE_WITH(.compact = 1));
	EXPECT(PYTHON_STRING_ASCII, STATE_WITH(.ascii = 1));
	EXPECT(offsetof(struct python_sequence, length), offsetof(PyASCIIObject, length));
	EXPECT(offsetof(struct python_sequence, state), offsetof(PyASCIIObject, state));
	EXPECT(offsetof(struct python_sequence, length), offsetof(PyVarObject, ob_size));
	EXPECT(offsetof(struct python_sequence, state), offsetof(PyBytesObject, ob_sval));
	EXPECT(PYTHON_OBJECT_TYPE, offsetof(PyObject, ob_type));
	EXPECT(PYTHON_TYPE_BASIC_SIZE, offsetof(PyTypeObject, tp_basicsize));
	EXPECT(PYTHON_THREAD_NEXT, offsetof(PyThreadState, next));
	EXPECT(PYTHON_THREAD_INTERPRETER, offsetof(PyThreadState, interp));
	EXPECT(PYTHON_GIL_SIZE, sizeof(struct _gil_runtime_state));
	EXPECT(offsetof(struct python_gil, interval_us),
	       offsetof(struct _gil_runtime_state, interval));
	EXPECT(offsetof(struct python_gil, last_holder),
	       offsetof(struct _gil_runtime_state, last_holder));
	EXPECT(offsetof(struct python_gil, locked), offsetof(struct _gil_runtime_state, locked));
	EXPECT(offsetof(struct python_gil, switches),
	       offsetof(struct _gil_runtime_state, switch_number));
#if PY_MINOR_VERSION >= 11
	EXPECT(PYTHON_OWNED_BY_GENERATOR, FRAME_OWNED_BY_GENERATOR);
#endif
#if PY_MINOR_VERSION >= 14
	EXPECT(PYTHON_OWNED_BY_LOOP, FRAME_OWNED_BY_INTERPRETER);
#elif PY_MINOR_VERSION >= 12
	EXPECT(PYTHON_OWNED_BY_LOOP, FRAME_OWNED_BY_CSTACK);
#endif
}

#if PY_MINOR_VERSION >= 13
#define PUBLISHED(member, field) \
	[offsetof(struct python_layout, member)] = offsetof(_Py_DebugOffsets, field)

static const size_t real_places[sizeof(struct python_layout)] = {
	PUBLISHED(first_interpreter, runtime_state.interpreters_head),
	PUBLISHED(next_interpreter, interpreter_state.next),
	PUBLISHED(first_thread, interpreter_state.threads_head),
	PUBLISHED(interpreter_gil, interpreter_state.ceval_gil),
	PUBLISHED(thread_frame, thread_state.current_frame),
	PUBLISHED(thread_pointer, thread_state.thread_id),
	PUBLISHED(frame_previous, interpreter_frame.previous),
	PUBLISHED(frame_code, interpreter_frame.executable),
	PUBLISHED(frame_instruction, interpreter_frame.instr_ptr),
	PUBLISHED(frame_owner, interpreter_frame.owner),
	PUBLISHED(code_file, code_object.filename),
	PUBLISHED(code_name, code_object.qualname),
	PUBLISHED(code_lines, code_object.linetable),
	PUBLISHED(code_first_line, code_object.firstlineno),
	PUBLISHED(ascii_size, unicode_object.asciiobject_size),
};
#else
static const size_t real_places[sizeof(struct python_layout)];
#endif

int main(void)
{
	const struct python_release *release = python_release_find(3, PY_MINOR_VERSION);
	size_t places[sizeof(struct python_layout)] = { 0 };

	for (const struct published_offset *at = release->published; at->place; at++)
		places[at->member] = at->place;
	for (size_t at = 0; at < sizeof(real); at += sizeof(__u16)) {
		char what[64];

		snprintf(what, sizeof(what), "the layout's member at %zu", at);
		expect(what, member_at(&release->layout, at), member_at(&real, at));
		snprintf(what, sizeof(what), "the published place of the member at %zu", at);
		expect(what, places[at], real_places[at]);
	}
	EXPECT(release->code_size, real.code_instructions ?: sizeof(PyCodeObject));
#if PY_MINOR_VERSION <= 11
	EXPECT(release->runtime_gil, offsetof(_PyRuntimeState, ceval.gil));
#else
	EXPECT(release->runtime_gil, 0);
#endif
	check_constants();
	return wrong != 0;
}
