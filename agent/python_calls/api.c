#include "agent/python_calls/api.h"

#include "agent/python/interpreter.h"

struct py_api py;

static bool was_found(const void *symbol, const char *name)
{
	if (!symbol)
		calls_say(AGENT_FAILED, "its Python does not export %s; use a plain build", name);
	return symbol;
}

#define FIND_AS(field, name) was_found(py.field = python_symbol(name), name)
#define FIND(field) FIND_AS(field, #field)

bool py_look_up(void)
{
	return FIND(PyCFunction_Type) && FIND(PyCMethod_Type) && FIND(PyMethodDescr_Type) &&
	       FIND(PyUnicode_Type) && FIND(PyCode_Type) && FIND_AS(none, "_Py_NoneStruct") &&
	       FIND(Py_AtExit) && FIND(Py_IncRef) && FIND(Py_DecRef) && FIND(PyErr_Clear) &&
	       FIND(PyGC_Disable) && FIND(PyGC_Enable) && FIND(PySys_GetObject) &&
	       FIND(PySys_SetObject) && FIND(PyObject_GetAttrString) && FIND(PyObject_CallMethod) &&
	       FIND_AS(make_call, "_PyObject_MakeTpCall") && FIND(PyCMethod_New) &&
	       FIND(PyCode_NewEmpty) && FIND(PyLong_AsLong) && FIND(PyUnicode_FromString) &&
	       FIND(PyUnicode_AsEncodedString) && FIND(PyBytes_AsString) && FIND(PyType_GetSlot) &&
	       FIND_AS(type_lookup, "_PyType_Lookup") && FIND(PyInterpreterState_Main) &&
	       FIND(PyInterpreterState_ThreadHead) && FIND(PyThreadState_Next) &&
	       FIND(PyThreadState_Get) && FIND(PyThreadState_GetID) &&
	       FIND(PyThreadState_GetFrame) && FIND(PyFrame_GetBack) && FIND(PyFrame_GetCode);
}
