#include "agent/traceme/python_switch.h"

#include <dlfcn.h>

#include "agent/python/interpreter.h"
#include "agent/python/job.h"
#include "agent/traceme/libraries.h"

#define EXTENSION "_pywrap_traceme.so"
#define FLAG "_ZN3xla8profiler15traceme_enabledE"
#define MODULE "tensorflow.python.profiler.trace"
#define VARIABLE "enabled"

static bool set_variable(void);

static struct {
	void *(*modules)(void);
	void *(*globals_of)(void *module);
	void *(*get)(void *dictionary, const char *key);
	int (*set)(void *dictionary, const char *key, void *value);
	void (*clear_error)(void);
	void *yes, *no;
} python;

static struct python_job job = { set_variable };
static const int *own_session;
static bool *_Atomic flag;
static _Atomic bool is_wanted, is_due;
static bool has_variable, is_ours;

static bool set_variable(void)
{
	void *module = python.get(python.modules(), MODULE);
	void *globals = module ? python.globals_of(module) : NULL;
	void *value = globals ? python.get(globals, VARIABLE) : NULL;

	if (__atomic_load_n(own_session, __ATOMIC_SEQ_CST)) {
		is_ours = false;
	} else if (is_wanted ? value == python.no : is_ours && value == python.yes) {
		is_ours = value == python.no;
		python.set(globals, VARIABLE, is_ours ? python.yes : python.no);
	}
	python.clear_error();
	/* The module may be half imported. */
	return is_wanted && !value;
}

static bool find_python(void)
{
	if (!python_find(SOURCE_ID_TRACEME))
		return false;
	python = (typeof(python)){
		python_symbol("PyImport_GetModuleDict"),
		python_symbol("PyModule_GetDict"),
		python_symbol("PyDict_GetItemString"),
		python_symbol("PyDict_SetItemString"),
		python_symbol("PyErr_Clear"),
		python_symbol("_Py_TrueStruct"),
		python_symbol("_Py_FalseStruct"),
	};
	return python.modules && python.globals_of && python.get && python.set &&
	       python.clear_error && python.yes && python.no;
}

void python_switch_find(const int *session)
{
	static void *extension;

	if (extension || !(extension = hold_library_named(EXTENSION)))
		return;
	own_session = session;
	flag = dlsym(extension, FLAG);
	has_variable = !flag && find_python();
}

void python_switch_on(void)
{
	if (is_wanted || (!flag && !has_variable))
		return;
	is_wanted = is_due = true;
	if (flag)
		is_ours = !__atomic_exchange_n(flag, true, __ATOMIC_SEQ_CST);
}

void python_switch_off(void)
{
	if (!is_wanted)
		return;
	is_wanted = false;
	is_due = true;
	if (flag && is_ours)
		__atomic_store_n(flag, false, __ATOMIC_SEQ_CST);
}

void python_switch_settle(unsigned ticks)
{
	if (!has_variable || !is_due)
		return;
	is_due = false;
	if (python_job_post(&job))
		python_job_wait(&job, ticks);
	else
		is_due = true;
}
