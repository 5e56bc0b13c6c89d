/* Where the collector tells the agent to look for CUPTI. Paths are as the target sees them. */
#pragma once

#define CUPTI_PATH_SIZE 512

struct cupti_search {
	char named[CUPTI_PATH_SIZE];    /* by --cupti: a file or a folder */
	char built_in[CUPTI_PATH_SIZE]; /* a loaded file that has, or may have, a static copy */
	char folders[5 * 1024];         /* the best first, each ended by NUL; then an empty one */
};
