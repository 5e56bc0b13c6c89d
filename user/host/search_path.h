/*
 * Where a helper may load libraries from. It runs as root, and LD_LIBRARY_PATH is often the job's
 * own, with folders that the job can write to.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct search_path {
	char *trusted; /* for the helper's LD_LIBRARY_PATH */
	char *refused; /* a copy of the library that the loader would have taken, or NULL */
};

/* `library` may be NULL. */
struct search_path search_path_find(const char *library);
void search_path_free(struct search_path *path);
/* As `ld.so ebprof`, which makes /proc/self/exe the loader. */
bool started_through_loader(void);

/* Beside root and ebprof's own user. The unused ones are 0. */
struct trusted_writers {
	uid_t users[2];
	gid_t groups[3];
};

/*
 * Whether nobody else can change the file or the folders above it. If somebody can, then
 * `weak`, of PATH_MAX bytes, says which.
 */
bool path_is_guarded(const char *real_path, const struct trusted_writers *writers, char *weak);
