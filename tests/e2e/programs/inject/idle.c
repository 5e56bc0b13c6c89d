/* Repeats each line. Any libc can build it. */
#include <stdio.h>

int main(void)
{
	char line[256] = "ready\n";

	do {
		fputs(line, stdout);
		fflush(stdout);
	} while (fgets(line, sizeof(line), stdin));
	return 0;
}
