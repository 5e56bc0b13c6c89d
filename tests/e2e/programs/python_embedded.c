/* A program with libpython. It uses the code type, so the loader moves that into the program. */
#include <Python.h>

int main(int count, char **arguments)
{
	return PyCode_Type.tp_basicsize ? Py_BytesMain(count, arguments) : 1;
}
