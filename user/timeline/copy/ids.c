/*
 * Two inputs share a process if they give it one pid on one host. An id that is taken by anything
 * else is renumbered so that it can still be read: 1234 of input 2 becomes 120001234.
 */
#include <sys/param.h>

#include "base/units.h"
#include "timeline/boot.h"
#include "timeline/copy/state.h"
#include "timeline/ranks.h"

#define ID_STEP 10000000U
/* Clocks that agree this well are needed to find twins, so windows this near may have some. */
#define NEAR (10 * NS_PER_MS)

bool hosts_are_same(const char *first, const char *second)
{
	size_t a = strcspn(first, ":"), b = strcspn(second, ":"), shorter = MIN(a, b);

	return shorter && strncasecmp(first, second, shorter) == 0 &&
	       (a == b || (a > b ? first : second)[shorter] == '.');
}

static bool is_same_host(struct timeline *into, const struct host *a, const struct host *b)
{
	if (a->frame != b->frame)
		return false;
	/* Containers of one host have names of their own, and two hosts may have one name. */
	if (a->boot && b->boot)
		return a->boot == b->boot;
	return hosts_are_same(timeline_text(into, a->name), timeline_text(into, b->name));
}

static name_id input_title(const struct copying *copying)
{
	char *text = xasprintf("input %u%s", copying->order->number,
			       copying->order->is_unaligned ? ", not aligned" : "");
	name_id title = timeline_intern(copying->into, text);

	free(text);
	return title;
}

void copy_find_host(struct copying *copying)
{
	struct copier *copier = copying->copier;
	struct host host = { copy_name(copying, copying->from->info.host),
			     timeline_intern(copying->into, timeline_boot_id(copying->from) ?: ""),
			     .frame = copying->order->frame, .first_cpu = copier->cpu_count,
			     .first_input = copying->order->number };
	bool needs_number = !host.name, has_frame = false;

	vec_for_each(known, &copier->hosts) {
		if (is_same_host(copying->into, known, &host)) {
			copying->host = (uint32_t)(known - copier->hosts.items);
			return;
		}
		has_frame |= known->frame == host.frame;
		needs_number |= known->name == host.name;
	}
	if (has_frame && !host.name && !host.boot) {
		copying->host = UNKNOWN_HOST;
		return;
	}
	host.title =
		needs_number || copying->order->is_unaligned ? input_title(copying) : host.name;
	copying->host = (uint32_t)copier->hosts.count;
	vec_push(&copier->hosts, host);
}

static bool is_taken(const struct copying *copying, uint32_t id)
{
	const uint32_t *user = table_get(&copying->copier->id_users, &id);

	return user && *user != copying->order->number;
}

static uint32_t renumbered(const struct copying *copying, uint32_t id)
{
	return (10 + copying->order->number % 90) * ID_STEP + id % ID_STEP;
}

static uint32_t take_id(struct copying *copying, uint32_t id, bool must_renumber)
{
	struct table *users = &copying->copier->id_users;

	if (!must_renumber && !is_taken(copying, id)) {
		*(uint32_t *)table_put(users, &id) = copying->order->number;
		return id;
	}

	/* The importers' own ids stay recognisable. */
	uint32_t fresh =
		id_is_made_up(id) ? id + copying->order->number * 0x10000 : renumbered(copying, id);

	while (!fresh || table_get(users, &fresh))
		fresh++;
	table_put(users, &fresh);
	return fresh;
}

static bool overlap(struct stretch a, struct stretch b)
{
	return a.to && a.from <= b.to + NEAR && b.from <= a.to + NEAR;
}

static void widen(struct stretch *stretch, struct stretch more)
{
	*stretch = (struct stretch){ stretch->to ? MIN(stretch->from, more.from) : more.from,
				     MAX(stretch->to, more.to) };
}

static bool names_host(const struct copier *copier, uint32_t host)
{
	return host != UNKNOWN_HOST &&
	       (copier->hosts.items[host].name || copier->hosts.items[host].boot);
}

/*
 * A trace that names no host is taken for a second view of the one process that has its pid. Two
 * such traces of one time may as well be two ranks, each with that pid in its container.
 */
static uint32_t find_without_host(struct copying *copying, uint32_t own_pid)
{
	struct copier *copier = copying->copier;
	uint32_t found = 0, count = 0;

	for (uint32_t host = 0; host < copier->hosts.count; host++) {
		const uint32_t *pid = table_get(&copier->pids, (uint32_t[]){ own_pid, host });

		if (pid && names_host(copier, host) &&
		    copier->hosts.items[host].frame == copying->order->frame &&
		    timeline_process(copying->into, *pid)->traced) {
			found = *pid;
			count++;
		}
	}

	const struct member *member = table_get(&copier->members, &found);

	return count == 1 && !overlap(member->seen_hostless, copying->window) ? found : 0;
}

static name_id rank_of(struct timeline *timeline, uint32_t pid)
{
	return label_value(timeline, pid, timeline_intern(timeline, LABEL_RANK));
}

/* The containers of one job may all have one host name, and one pid in each. */
static uint32_t find_process(struct copying *copying, uint32_t own_pid)
{
	if (id_is_made_up(own_pid))
		return 0;

	const uint32_t *on_host =
		table_get(&copying->copier->pids, (uint32_t[]){ own_pid, copying->host });
	uint32_t pid = !names_host(copying->copier, copying->host)
			       ? find_without_host(copying, own_pid)
		       : on_host ? *on_host
				 : 0;
	name_id rank = rank_of(copying->into, pid),
		own_rank = copy_name(copying, rank_of(copying->from, own_pid));

	return rank && own_rank && rank != own_rank ? 0 : pid;
}

static uint32_t busiest_process(struct timeline *timeline)
{
	struct table counts = TABLE_OF(uint32_t, uint64_t);
	uint64_t most = 0;
	uint32_t busiest = HOST_PID;

	for (track_id id = 0; id < timeline_track_count(timeline); id++) {
		uint32_t pid = timeline_track_at(timeline, id)->pid;
		uint64_t *count = table_put(&counts, &pid);

		*count += timeline_track_events(timeline, id);
		if (pid != HOST_PID && *count > most) {
			most = *count;
			busiest = pid;
		}
	}
	table_free(&counts);
	return busiest;
}

static void label(struct copying *copying, uint32_t pid, const char *key, uint32_t number)
{
	char *text = xasprintf("%u", number);

	timeline_set_label(copying->into, pid, timeline_intern(copying->into, key),
			   timeline_intern(copying->into, text));
	free(text);
}

static void describe_new(struct copying *copying, const struct timeline_process *own,
			 const struct process_copy *copy)
{
	struct timeline *into = copying->into;
	const struct host *host = other_host(copying);
	name_id title = host ? host->title : copy->is_renumbered ? input_title(copying) : 0;
	const char *plain = timeline_text(copying->from, own->name);
	char *name =
		title ? xasprintf("%s [%s]", *plain ? plain : "process", timeline_text(into, title))
		      : xstrdup(plain);
	name_id id = timeline_intern(into, name);

	timeline_process(into, copy->pid)->name = id;
	free(name);
	if (own->traced && copy->is_renumbered && !id_is_made_up(own->pid))
		label(copying, copy->pid, LABEL_OWN_PID, own->pid);
}

/* `known` is the merged process that it is, or 0. */
static void copy_process(struct copying *copying, const struct timeline_process *own,
			 uint32_t known)
{
	struct copier *copier = copying->copier;
	struct process_copy copy = { known ?: take_id(copying, own->pid, false) };
	struct member *member = table_put(&copier->members, &copy.pid);

	copy.is_renumbered = copy.pid != own->pid;
	copy.may_have_twins = overlap(member->seen, copying->window);
	for (uint64_t base = 1000; member->highest_correlation && !copy.correlation_base;
	     base *= 10)
		if (base > member->highest_correlation || base > UINT64_MAX / 100)
			copy.correlation_base = base;
	member->first_input = member->first_input ?: copying->order->number;
	member->frame = copying->order->frame;
	member->may_have_other_pid |=
		!copying->from->info.format || !names_host(copier, copying->host);
	if (own->traced)
		widen(&member->seen, copying->window);
	if (!names_host(copier, copying->host))
		widen(&member->seen_hostless, copying->window);
	*(struct process_copy *)table_put(&copying->processes, &own->pid) = copy;
	if (!known) {
		*(uint32_t *)table_put(&copier->pids, (uint32_t[]){ own->pid, copying->host }) =
			copy.pid;
		describe_new(copying, own, &copy);
	}

	name_id name = copy_name(copying, own->name), line = copy_name(copying, own->command_line);
	struct timeline_process *process = timeline_process(copying->into, copy.pid);

	process->name = process->name ?: name;
	process->command_line = process->command_line ?: line;
	process->traced |= own->traced;
}

static bool shares_a_span_name(struct copying *copying)
{
	const struct step_rule *own = &copying->from->step_rule;

	for (name_id name = 0; name < own->marks.count; name++)
		if (step_rule_has_noted(own, name) &&
		    step_rule_has_noted(&copying->into->step_rule, copy_name(copying, name)))
			return true;
	return false;
}

/* A trace from inside a container has other pids than a capture from outside it. */
static void warn_if_apart(struct copying *copying, uint32_t own_pid)
{
	const struct process_copy *copy = table_get(&copying->processes, &own_pid);
	const struct member *own = copy ? table_get(&copying->copier->members, &copy->pid) : NULL;
	const struct member *other;
	uint32_t number = copying->order->number, pid;

	if (!own || own->first_input != number || !copying->from->info.format ||
	    !shares_a_span_name(copying))
		return;
	for (size_t at = 0; (other = table_next(&copying->copier->members, &at, &pid));) {
		if (other->first_input == number || other->frame != own->frame ||
		    !(other->may_have_other_pid || own->may_have_other_pid) ||
		    !overlap(other->seen, copying->window))
			continue;
		timeline_warn(
			copying->into,
			"input %u has spans of the same names as another input, but seems to be "
			"of another process; if it is not, they are counted twice, so give that "
			"process with --pid %u=PID",
			number, number);
		return;
	}
}

void copy_processes(struct copying *copying)
{
	struct copier *copier = copying->copier;
	uint32_t busiest = busiest_process(copying->from), told = copying->order->pid;
	const uint32_t *host = table_get(&copier->input_hosts, &copying->order->aligned_to);
	/* In a merge of merges, it may have been renumbered since it was given. */
	const uint32_t *now = host ? table_get(&copier->pids, (uint32_t[]){ told, *host }) : NULL;

	told = now ? *now : told;
	if (told && !table_get(&copier->members, &told)) {
		timeline_warn(
			copying->into,
			"--pid %u=%u names no process of the inputs that were merged before it",
			copying->order->number, told);
		told = 0;
	}
	vec_for_each(process, &copying->from->info.processes) {
		if (process->pid == HOST_PID)
			continue;

		uint32_t found = find_process(copying, process->pid);

		/* No two of its processes become one. */
		copy_process(copying, process,
			     told && process->pid == busiest ? told
			     : found == told                 ? 0
							     : found);
	}
	warn_if_apart(copying, busiest);
}

uint32_t copy_pid(struct copying *copying, uint32_t pid)
{
	const struct process_copy *copy = table_get(&copying->processes, &pid);

	return copy ? copy->pid : pid && other_host(copying) ? renumbered(copying, pid) : pid;
}

static uint32_t find_thread(struct copying *copying, const struct timeline_thread *own,
			    uint32_t pid)
{
	const uint32_t *guess = table_get(&copying->guesses, (uint32_t[]){ own->pid, own->tid });
	const uint32_t *known = table_get(&copying->copier->tids, (uint32_t[]){ pid, own->tid });
	name_id name = copy_name(copying, own->name);

	if (guess)
		return *guess;
	if (own->tid == own->pid)
		return pid;
	/* Two files may have made up one id for different threads. */
	if (!known ||
	    (id_is_made_up(own->tid) && timeline_thread(copying->into, pid, *known)->name != name))
		return 0;
	return *known;
}

void copy_threads(struct copying *copying)
{
	vec_for_each(own, &copying->from->info.threads) {
		const struct process_copy *process = table_get(&copying->processes, &own->pid);
		uint32_t pid = copy_pid(copying, own->pid), tid = find_thread(copying, own, pid);
		name_id name = copy_name(copying, own->name);

		if (!tid && own->tid) {
			tid = take_id(copying, own->tid, process && process->is_renumbered);
			*(uint32_t *)table_put(&copying->copier->tids,
					       (uint32_t[]){ pid, own->tid }) = tid;
		}
		*(uint32_t *)table_put(&copying->tids, (uint32_t[]){ own->pid, own->tid }) = tid;
		*(uint32_t *)table_put(&copying->tids, (uint32_t[]){ 0, own->tid }) = tid;

		struct timeline_thread *thread = timeline_thread(copying->into, pid, tid);

		thread->name = thread->name ?: name;
	}
}

uint32_t copy_tid(struct copying *copying, uint32_t pid, uint32_t tid)
{
	const uint32_t *known = table_get(&copying->tids, (uint32_t[]){ pid, tid });

	/* A waker on another host must not pass for a thread of the first. */
	return known ? *known : tid && other_host(copying) ? renumbered(copying, tid) : tid;
}
