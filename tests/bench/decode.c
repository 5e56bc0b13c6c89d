/* decode INPUT: reads it into a timeline, as `ebprof report` does, and analyses nothing. */
#include "importers/import.h"

int main(int argc, char **argv)
{
	struct timeline *timeline;
	struct error error = { 0 };

	if (import_path(argv[1], &(struct import_options){ 0 }, &timeline, &error) != 0)
		return error_report(&error);
	timeline_free(timeline);
	return 0;
}
