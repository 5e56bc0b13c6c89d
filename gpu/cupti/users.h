/* Finds the targets that use CUDA, for a source whose feature of the agent needs CUPTI. */
#pragma once

#include "gpu/cupti/search.h"
#include "record/source.h"

struct cuda_users;

/*
 * Called once for a program, when it has initialised CUDA. That is the time for recorder_use_agent,
 * with `search` among the settings, for cupti_acquire in agent/cupti/library.h.
 */
typedef void cuda_user_found(void *context, pid_t pid, const struct cupti_search *search);

/* While preparing. Free it in `destroy`. */
struct cuda_users *cuda_users_new(struct recorder *recorder, const struct record_options *options,
				  enum source_id source, cuda_user_found *found, void *context);
void cuda_users_free(struct cuda_users *users);

/* A source's `inspect`. */
void *cuda_users_inspect(void *unused, const struct mapped_file *file);
/* Each is for the source's call of that name. The last says so if there was no user. */
void cuda_users_attach(struct cuda_users *users, const struct target_process *process);
void cuda_users_forget(struct cuda_users *users, pid_t pid);
void cuda_users_stop(struct cuda_users *users);
