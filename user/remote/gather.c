/* Makes one capture of what the peers sent. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "importers/import.h"
#include "remote/job_process.h"
#include "remote/remote.h"
#include "timeline/copy/copy.h"

typedef VEC(struct merge_input) input_list;

static const char *canonical(const char *host)
{
	return strcmp(host, "127.0.0.1") == 0 || strcmp(host, "::1") == 0 ? "localhost" : host;
}

/* NULL if it is unclear, as behind tunnels; the merge then goes by the name in its profile. */
static const struct host *host_of(const struct remote *remote, const struct job *job)
{
	const char *wanted = canonical(job->peer.address->host);
	const struct host *found = NULL;

	if (job->server)
		return &remote->hosts.items[job->server - 1];
	vec_for_each(host, &remote->hosts) {
		if (strcasecmp(canonical(host->peer.address->host), wanted) != 0 &&
		    !(host->name && hosts_are_same(host->name, wanted)))
			continue;
		if (!host->boot_id || (found && strcmp(found->boot_id, host->boot_id) != 0))
			return NULL;
		found = found && found->peer.file ? found : host;
	}
	return found;
}

/* From 1; 0 if it is not among the inputs. */
static size_t place_of(const struct remote *remote, const struct host *host)
{
	size_t place = 0;

	if (!host || !host->peer.file)
		return 0;
	for (const struct host *each = remote->hosts.items; each <= host; each++)
		place += each->peer.file != NULL;
	return place;
}

static char *path_of(const struct peer *peer)
{
	return xasprintf("%s/%s", folder_path(peer->meeting->folder), peer->file);
}

static struct merge_input input_of(const struct remote *remote, const struct job *job,
				   const input_list *captures)
{
	char *path = path_of(&job->peer);
	size_t place = place_of(remote, host_of(remote, job));

	return (struct merge_input){
		path, .same_host_as = place,
		.pid = place ? job_process_find(path, captures->items[place - 1].path) : 0
	};
}

static void note_failure(struct merge_plan *plan, const struct peer *peer)
{
	if (peer->failure)
		merge_plan_add_missing(plan, &(struct missing_part){ .name = peer->address->text,
								     .reason = peer->failure });
}

static int try_merge(const struct remote *remote, int fd, struct error *error)
{
	char *name = xasprintf("%s/" CAPTURE_FILE_NAME, folder_path(remote->meeting.folder));
	struct merge_plan *plan = NULL;
	input_list inputs = { 0 };

	vec_for_each(host, &remote->hosts)
		if (host->peer.file)
			vec_push(&inputs,
				 (struct merge_input){ path_of(&host->peer), .before = host->before,
						       .after = host->after });
	vec_for_each(job, &remote->jobs)
		if (job->peer.file)
			vec_push(&inputs, input_of(remote, job, &inputs));

	int failure = inputs.count ? merge_plan_open(inputs.items, inputs.count, &plan, error)
				   : remote_outcome(remote, error);

	failure = failure ?: merge_plan_align(plan, error);
	if (!failure) {
		vec_for_each(host, &remote->hosts)
			note_failure(plan, &host->peer);
		vec_for_each(job, &remote->jobs)
			note_failure(plan, &job->peer);
		failure = merge_plan_write(plan, fd, name, error);
	}
	merge_plan_free(plan);
	vec_for_each(input, &inputs)
		free((char *)input->path);
	vec_free(&inputs);
	free(name);
	return failure;
}

/* The file stays in the folder, for the user to look at. */
static bool leave_out_if_unreadable(struct peer *peer)
{
	if (!peer->file)
		return false;

	struct merge_input input = { path_of(peer) };
	struct merge_plan *plan = NULL;
	struct error error;
	int failure = merge_plan_open(&input, 1, &plan, &error);

	merge_plan_free(plan);
	free((char *)input.path);
	if (!failure)
		return false;
	peer_fail(peer, "%s", error.text);
	free(peer->file);
	peer->file = NULL;
	return true;
}

int remote_merge(struct remote *remote, int fd, struct error *error)
{
	vec_for_each(host, &remote->hosts)
		host_conclude(host);
	vec_for_each(job, &remote->jobs) {
		const struct host *host = host_of(remote, job);

		if (job->is_started)
			job_conclude(job, host ? host->name : NULL);
	}

	int failure = try_merge(remote, fd, error);
	bool has_changed = false;

	if (!failure || lseek(fd, 0, SEEK_END) != 0)
		return failure;
	vec_for_each(host, &remote->hosts)
		has_changed |= leave_out_if_unreadable(&host->peer);
	vec_for_each(job, &remote->jobs)
		has_changed |= leave_out_if_unreadable(&job->peer);
	return has_changed ? try_merge(remote, fd, error) : failure;
}

int remote_outcome(const struct remote *remote, struct error *error)
{
	size_t all = remote->hosts.count + remote->jobs.count, failed = 0, files = 0;
	const struct peer *first = NULL;

	for (size_t i = 0; i < all; i++) {
		const struct peer *peer =
			i < remote->hosts.count ? &remote->hosts.items[i].peer
						: &remote->jobs.items[i - remote->hosts.count].peer;

		files += peer->file != NULL;
		failed += peer->failure != NULL;
		first = first || !peer->failure ? first : peer;
	}
	if (!first)
		return 0;
	if (!files)
		return error_set(error, EIO, "no capture came; %s: %s", first->address->text,
				 first->failure);
	return error_set(error, EIO, "%zu of %zu server%s failed (%s%s); what came is in '%s'",
			 failed, all, all == 1 ? "" : "s", first->address->text,
			 failed > 1 ? ", ..." : "", folder_path(remote->meeting.folder));
}
