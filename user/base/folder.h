/*
 * An output folder. What is created in it is private to the invoking user, replaces nothing, and
 * is never reached through a symbolic link.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct folder;

/* Opens the folder, creating it and its parents where they are missing. */
int folder_open(const char *path, struct folder **folder, struct error *error);
/* The same, for one within `parent`, or if that is NULL the current folder. It is no link. */
int folder_open_below(const struct folder *parent, const char *name, struct folder **folder,
		      struct error *error);
/* What has the path of `first` now. If that is a symbolic link, it is still `first`. */
int folder_open_again(const struct folder *first, struct folder **folder, struct error *error);
const char *folder_path(const struct folder *folder);
int folder_fd(const struct folder *folder);
bool folder_has(const struct folder *folder, const char *name);
/* Returns a read-write descriptor for a new file. `name` may have folders in it. */
int folder_create_file(struct folder *folder, const char *name, struct error *error);
/* Opens, or creates, the folder that holds `*name`, and leaves `*name` at the last component. */
int folder_open_parent(struct folder *folder, const char **name);
void folder_remove_file(struct folder *folder, const char *name);
void folder_close(struct folder *folder);
/* Closes the folder, and removes the folders that were created for it or in it if they are empty.
 */
void folder_abandon(struct folder *folder);
