/* `ebprof ls`: lists past captures. */
#include <dirent.h>
#include <errno.h>
#include <math.h>
#include <time.h>

#include "analysis/json_printer.h"
#include "analysis/page.h"
#include "capture/job_folder.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/ls_entry.h"
#include "driven/logdir.h"

#define PATH_WIDTH 4096
#define TARGET_WIDTH 40

struct ls_options {
	bool json, analyze;
};

typedef VEC(struct entry) entry_list;

static const struct option_spec option_specs[] = {
	{ "json", 0, NULL, option_flag, offsetof(struct ls_options, json),
	  "Print JSON, with whole names" },
	{ "analyze", 0, NULL, option_flag, offsetof(struct ls_options, analyze),
	  "Read all of each capture and judge it anew, however\nlarge it is" },
	{ 0 },
};

static const struct command_syntax syntax = {
	.name = "ls",
	.usage = "Usage: ebprof ls [DIR...] [--json] [--analyze]\n"
		 "\n"
		 "Lists the output folders and capture files in DIR, and DIR itself if it is one,\n"
		 "oldest first. The default is the current folder.\n",
	.options = option_specs,
};

static const char *const state_names[] = {
	[ENTRY_OK] = "ok",
	[ENTRY_RECORDING] = "recording",
	[ENTRY_TRUNCATED] = "truncated",
	[ENTRY_DAMAGED] = "damaged",
	[ENTRY_UNREADABLE] = "unreadable",
	[ENTRY_NEWER] = "newer",
};

static bool add(entry_list *entries, const char *path, bool thorough)
{
	struct entry entry;
	bool found = entry_read(&entry, path, thorough);

	if (found)
		vec_push(entries, entry);
	return found;
}

/* A flight recorder's saves are one level further down if it has a rank. */
static void add_saves_of_rank(entry_list *entries, const char *path, bool thorough)
{
	DIR *folder = opendir(path);

	for (const struct dirent *item; folder && (item = readdir(folder));) {
		char *save = xasprintf("%s/%s", path, item->d_name);

		if (item->d_name[0] != '.')
			add(entries, save, thorough);
		free(save);
	}
	if (folder)
		closedir(folder);
}

static int find(entry_list *entries, const char *place, bool thorough, struct error *error)
{
	bool is_capture = logdir_has_links(place) || add(entries, place, thorough);
	DIR *folder = opendir(place);

	if (!folder && is_capture)
		return 0;
	if (!folder)
		return error_set(error, errno, "cannot list '%s': %s; give a folder or a capture",
				 place, errno == ENOTDIR ? "it is not a capture" : strerror(errno));
	for (const struct dirent *item; (item = readdir(folder));) {
		const char *name = item->d_name;

		if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
		    (is_capture && strcmp(name, "capture.ebprof") == 0))
			continue;

		char *path = strcmp(place, ".") == 0
				     ? xasprintf("%s%s", name[0] == '-' ? "./" : "", name)
				     : xasprintf("%s%s%s", place,
						 place[strlen(place) - 1] == '/' ? "" : "/", name);

		if (!add(entries, path, thorough) &&
		    strncmp(name, RANK_FOLDER_PREFIX, strlen(RANK_FOLDER_PREFIX)) == 0)
			add_saves_of_rank(entries, path, thorough);
		free(path);
	}
	closedir(folder);
	return 0;
}

static int by_time(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return COMPARE(a->digest.start_unix_ns ?: a->modified_unix_ns,
		       b->digest.start_unix_ns ?: b->modified_unix_ns)
		       ?: strcmp(a->path, b->path);
}

static void print_json(const entry_list *entries)
{
	struct json_printer json = { stdout };

	json_print_open(&json, NULL, '{');
	json_print_uint(&json, "schema", 1);
	json_print_open(&json, "captures", '[');
	vec_for_each(entry, entries) {
		const struct digest *digest = &entry->digest;

		json_print_open(&json, NULL, '{');
		json_print_text(&json, "path", entry->path);
		json_print_text(&json, "state", state_names[entry->state]);
		json_print_text(&json, "problem", entry->problem);
		json_print_bool(&json, "verified", entry->verified);
		json_print_measure(&json, "size_bytes", entry->has_size, entry->size);
		json_print_measure(&json, "start_unix_ns", digest->start_unix_ns,
				   digest->start_unix_ns);
		json_print_measure(&json, "duration_ns", digest->has_duration, digest->duration_ns);
		json_print_text(&json, "host", digest->host);
		json_print_text(&json, "command", digest->command);
		json_print_measure(&json, "pid", digest->pid, digest->pid);
		json_print_measure(&json, "processes", digest->has_counts, digest->processes);
		json_print_measure(&json, "events", digest->has_counts, digest->events);
		json_print_measure(&json, "lost", digest->has_counts, digest->lost);
		if (digest->verdict) {
			json_print_open(&json, "verdict", '{');
			json_print_text(&json, "primary", digest->verdict);
			json_print_double(&json, "share", digest->share);
			json_print_text(&json, "headline", digest->headline);
			json_print_bool(&json, "current", !digest->is_foreign);
			json_print_close(&json, '}');
		} else {
			json_print_null(&json, "verdict");
		}
		json_print_close(&json, '}');
	}
	json_print_close(&json, ']');
	json_print_close(&json, '}');
}

static void add_time(struct columns *table, uint64_t unix_ns)
{
	time_t seconds = (time_t)(unix_ns / NS_PER_S);
	struct tm local;
	char text[64];
	bool known = seconds && localtime_r(&seconds, &local) &&
		     strftime(text, sizeof(text), "%F %T", &local);

	columns_add(table, known ? text : UNKNOWN);
}

static void add_target(struct columns *table, const struct digest *digest)
{
	char *text = digest->processes > 1 ? xasprintf("%s (+%u)", digest->command ?: UNKNOWN,
						       digest->processes - 1)
					   : xstrdup(digest->command ?: UNKNOWN);

	columns_add_name(table, text, TARGET_WIDTH);
	free(text);
}

static void add_verdict(struct columns *table, const struct entry *entry)
{
	const struct digest *digest = &entry->digest;
	const char *state = entry->state == ENTRY_NEWER       ? "needs a newer ebprof"
			    : entry->state == ENTRY_RECORDING ? "still recording"
			    : entry->state                    ? state_names[entry->state]
			    : digest->lost                    ? "lost events"
							      : NULL;
	char share[16] = "";

	if (digest->share >= 0 && digest->share <= 1)
		snprintf(share, sizeof(share), " %.0f%%", 100 * digest->share);

	char *text = xasprintf("%s%s%s%s%s%s", digest->verdict ?: UNKNOWN, share,
			       digest->is_foreign ? " *" : "", state ? " (" : "", state ?: "",
			       state ? ")" : "");

	columns_add_name(table, text, PATH_WIDTH);
	free(text);
}

static void print_text(const entry_list *entries)
{
	struct columns table = { 0 };
	bool any_foreign = false, any_unjudged = false, any_unreadable = false;
	char *text = NULL;
	size_t size;

	columns_define(&table, "<Capture|<Target|<Started|Duration|Size|<Verdict");
	vec_for_each(entry, entries) {
		const struct digest *digest = &entry->digest;

		columns_add_name(&table, entry->path, PATH_WIDTH);
		add_target(&table, digest);
		add_time(&table, digest->start_unix_ns);
		columns_add_duration(&table, digest->has_duration, digest->duration_ns);
		columns_add(&table, entry->has_size ? format_size(entry->size).text : UNKNOWN);
		add_verdict(&table, entry);
		any_foreign |= digest->is_foreign;
		any_unjudged |= !digest->verdict && digest->start_unix_ns &&
				entry->state != ENTRY_RECORDING;
		any_unreadable |= entry->state == ENTRY_UNREADABLE;
	}

	/* A table begins with an empty line. */
	FILE *memory = open_memstream(&text, &size);

	columns_finish(&table, memory ?: stdout);
	if (memory && fclose(memory) == 0)
		fputs(text + 1, stdout);
	free(text);
	if (any_foreign)
		puts("* As judged by the build of ebprof that recorded it; --analyze judges it "
		     "anew.");
	if (any_unjudged)
		puts("A large capture with no verdict of its own needs --analyze.");
	if (any_unreadable)
		puts("A recording is private to the user who made it.");
}

int command_ls(char **argv, struct error *error)
{
	struct ls_options options = { 0 };
	struct arguments rest;
	entry_list entries = { 0 };
	int failure = arguments_parse(&syntax, argv, &options, &rest, error);
	bool is_usable = !failure;

	arguments_take_rest(&rest);
	if (!rest.operands.count)
		vec_push(&rest.operands, ".");
	vec_for_each(place, &rest.operands) {
		if (!is_usable)
			break;

		struct error cause;
		int result = find(&entries, *place, options.analyze, &cause);

		if (result && failure)
			error_report(error);
		if (result)
			*error = cause;
		failure = result ?: failure;
	}
	vec_sort(&entries, by_time);
	if (options.json && (entries.count || !failure))
		print_json(&entries);
	else if (entries.count)
		print_text(&entries);
	else if (!failure)
		fputs("no captures here; 'ebprof --help' says how to record one\n", stderr);
	vec_for_each(entry, &entries)
		entry_free(entry);
	vec_free(&entries);
	vec_free(&rest.operands);
	return failure;
}
