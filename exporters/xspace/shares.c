#include "exporters/xspace/shares.h"

#include <ctype.h>

#include "base/table.h"
#include "exporters/xspace/schema.h"
#include "timeline/ranks.h"

#define LONGEST_HOST 64

struct division {
	struct timeline *timeline;
	bool whole;
	share_list shares;
	/* By a pid or a host's name_id, one more than a place in `shares`. */
	struct table of_process, of_host;
	struct table names; /* the name_ids that are taken */
};

/* XProf takes the host from the file's name, and puts it in lists and URLs. */
static char *safe_name(const char *host)
{
	char *name = xstrndup(*host ? host : OWN_UNKNOWN_HOST, LONGEST_HOST);

	for (char *at = name; *at; at++)
		if (!isalnum((unsigned char)*at) && *at != '-' && (*at != '.' || at == name))
			*at = '_';
	return name;
}

/* `rank` is NULL for the first of its host. Returns one more than its place. */
static size_t add_share(struct division *division, name_id host, const struct job_rank *rank)
{
	char *plain = safe_name(timeline_text(division->timeline, host));
	char *wanted = rank ? xasprintf("%s_rank%u", plain, rank->number) : xstrdup(plain);
	name_id id = timeline_intern(division->timeline, wanted);
	struct share share = { xstrdup(wanted), host };

	for (unsigned twin = 2; table_get(&division->names, &id); twin++) {
		free(share.name);
		share.name = xasprintf("%s_%u", wanted, twin);
		id = timeline_intern(division->timeline, share.name);
	}
	table_put(&division->names, &id);
	vec_push(&division->shares, share);
	free(wanted);
	free(plain);
	return division->shares.count;
}

static name_id known_host(const struct division *division, name_id host)
{
	return host && !division->whole ? host : timeline_info(division->timeline)->host;
}

static size_t place_of_host(struct division *division, name_id host)
{
	host = known_host(division, host);

	size_t *place = table_put(&division->of_host, &host);

	return *place = *place ?: add_share(division, host, NULL);
}

static void add_ranks(struct division *division)
{
	job_rank_list ranks = job_ranks(division->timeline);

	vec_for_each(rank, &ranks) {
		name_id host = known_host(division, rank->host);
		size_t place = table_get(&division->of_host, &host)
				       ? add_share(division, host, rank)
				       : place_of_host(division, host);

		vec_for_each(pid, &rank->pids)
			*(size_t *)table_put(&division->of_process, pid) = place;
	}
	job_ranks_free(&ranks);
}

/* `host` counts only where there is no process. */
static struct share *share_of(struct division *division, uint32_t pid, name_id host)
{
	const size_t *ranked = table_get(&division->of_process, &pid);
	size_t place =
		ranked ? *ranked
		       : place_of_host(division, pid == HOST_PID
							 ? host
							 : process_host(division->timeline, pid));

	return &division->shares.items[place - 1];
}

static void add_track(struct share *share, const struct timeline *timeline, track_id id)
{
	vec_push(&share->tracks, id);
	share->events += timeline_track_events(timeline, id);
}

/* Losses and the capture's own labels go into every file, since each may be opened alone. */
static void deal_out(struct division *division, const track_list *tracks)
{
	struct timeline *timeline = division->timeline;

	vec_for_each(id, tracks) {
		const struct track *track = timeline_track_at(timeline, *id);

		if (track->kind == TRACK_LOSSES)
			vec_for_each(share, &division->shares)
				add_track(share, timeline, *id);
		else if (!kept_has_track(timeline, *id))
			add_track(share_of(division, track->pid, track_host(timeline, *id)),
				  timeline, *id);
	}
	vec_for_each(plane, kept_planes(timeline)) {
		struct share *share = share_of(division, plane->pid, plane->host);

		vec_push(&share->planes, plane);
	}
	vec_for_each(label, &timeline_info(timeline)->labels) {
		if (label->pid == HOST_PID) {
			vec_for_each(share, &division->shares)
				vec_push(&share->labels, label);
		} else {
			struct share *share = share_of(division, label->pid, 0);

			vec_push(&share->labels, label);
		}
	}
}

share_list shares_divide(struct timeline *timeline, bool whole)
{
	struct division division = { timeline, whole, .of_process = TABLE_OF(uint32_t, size_t),
				     .of_host = TABLE_OF(name_id, size_t),
				     .names = TABLE_OF(name_id, bool) };
	track_list tracks = tracks_in_row_order(timeline);

	if (!whole)
		add_ranks(&division);
	place_of_host(&division, 0);
	vec_for_each(process, &timeline_info(timeline)->processes)
		share_of(&division, process->pid, 0);
	deal_out(&division, &tracks);
	vec_free(&tracks);
	table_free(&division.of_process);
	table_free(&division.of_host);
	table_free(&division.names);
	return division.shares;
}

void shares_free(share_list *shares)
{
	vec_for_each(share, shares) {
		free(share->name);
		vec_free(&share->tracks);
		vec_free(&share->planes);
		vec_free(&share->labels);
	}
	vec_free(shares);
}
