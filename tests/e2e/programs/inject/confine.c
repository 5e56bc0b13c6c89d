/* Runs a command under the filters that FILTERS names. */
#include "commands.h"

int main(int count, char **arguments)
{
	install_filters();
	return execv(arguments[1], arguments + 1);
}
