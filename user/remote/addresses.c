#include "remote/addresses.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "capture/parts.h"

#define SPACES " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* From 1; 0 if it is not there. */
static size_t find(const address_list *list, const struct rpc_address *address)
{
	vec_for_each(each, list)
		if (strcasecmp(each->text, address->text) == 0)
			return each - list->items + 1;
	return 0;
}

static int parse(const char *word, struct rpc_address *address, struct error *error)
{
	if (strchr(word + 1, '[') && !strstr(word, "/["))
		return error_usage(error,
				   "'%s' is a range of hosts; list them, as with 'scontrol show "
				   "hostnames | ebprof remote --hosts -'",
				   word);

	int failure = rpc_address_parse(word, address, error);
	char local[32];

	if (failure || *address->host)
		return failure;
	snprintf(local, sizeof(local), "localhost:%u", address->port);
	return rpc_address_parse(local, address, error);
}

int addresses_add(address_list *list, const char *text, struct error *error)
{
	char *copy = xstrdup(text), *rest = copy;
	struct rpc_address address;
	int failure = 0;

	for (const char *word; !failure && (word = strsep(&rest, "," SPACES));) {
		if (!*word)
			continue;
		failure = parse(word, &address, error);
		if (!failure && !find(list, &address))
			vec_push(list, address);
		if (list->count > MOST_PARTS_OF_MERGE)
			failure = error_usage(error, "remote takes at most %d servers; give fewer",
					      MOST_PARTS_OF_MERGE);
	}
	free(copy);
	return failure;
}

static int add_line(address_list *list, char *line, struct error *error)
{
	char *rest = line;
	int failure = 0;

	line[strcspn(line, "#")] = '\0';
	for (char *item; !failure && (item = strsep(&rest, ","));) {
		item += strspn(item, SPACES);
		item[strcspn(item, SPACES)] = '\0';
		failure = addresses_add(list, item, error);
	}
	return failure;
}

int addresses_add_file(address_list *list, const char *path, struct error *error)
{
	FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
	char line[65536];
	int failure = 0;

	for (size_t number = 1; file && !failure && fgets(line, sizeof(line), file); number++) {
		bool has_mark = strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0;
		struct error cause;

		if (!strchr(line, '\n') && !feof(file))
			failure = error_usage(error, "'%s' is not a list of hosts; give one a line",
					      path);
		else if (add_line(list, line + (has_mark ? strlen(BYTE_ORDER_MARK) : 0), &cause))
			failure = error_usage(error, "line %zu of '%s': %s", number, path,
					      cause.text);
	}
	if (!failure && (!file || ferror(file)))
		failure = error_set(error, errno, "cannot read --hosts '%s': %s", path,
				    strerror(errno));
	if (file && file != stdin)
		fclose(file);
	return failure;
}

static bool has_job(const struct remote_options *options, const struct rpc_address *address)
{
	vec_for_each(job, &options->job_servers)
		if (strcasecmp(job->address.text, address->text) == 0)
			return true;
	return false;
}

int addresses_add_jobs(struct remote_options *options, const char *text, struct error *error)
{
	const char *equals = strchr(text, '=');
	char *jobs = xstrndup(text, strcspn(text, "="));
	address_list list = { 0 };
	struct rpc_address server;
	int failure = addresses_add(&list, jobs, error);

	if (!failure && equals)
		failure = parse(equals + 1, &server, error);

	size_t place = !failure && equals ? find(&options->servers, &server) : 0;

	if (!failure && (!list.count || (equals && !place)))
		failure =
			error_usage(error,
				    "--job-server '%s' is not HOST:PORT, or HOST:PORT=SERVER with "
				    "one of the servers",
				    text);
	vec_for_each(address, &list)
		if (!has_job(options, address))
			vec_push(&options->job_servers, (struct job_server){ *address, place });
	vec_free(&list);
	free(jobs);
	return failure;
}
