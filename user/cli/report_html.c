#include "cli/report_html.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "exporters/guide.h"

#define DOCTYPE "<!doctype html"

static int cannot_write(const char *path, int errnum, struct error *error)
{
	return error_set(error, errnum, "cannot write %s: %s; give --html another place", path,
			 strerror(abs(errnum)));
}

static bool is_same_file(const char *path, int standard, const struct stat *file)
{
	struct stat other;
	int failure = strcmp(path, "-") == 0 ? fstat(standard, &other) : stat(path, &other);

	return !failure && other.st_dev == file->st_dev && other.st_ino == file->st_ino;
}

static bool is_page(const char *path)
{
	char start[sizeof(DOCTYPE)] = "";

	return io_read_text(start, sizeof(start), "%s", path) > 0 && !strcasecmp(start, DOCTYPE);
}

/* `report --html a.json b.json` must not cost the user a trace, so only a page is replaced. */
static int check_replacing(const string_list *inputs, const char *path, struct error *error)
{
	struct stat status;
	bool exists = stat(path, &status) == 0;

	if (!*path || path[strlen(path) - 1] == '/' || (exists && !S_ISREG(status.st_mode)))
		return error_usage(error,
				   "--html takes the name of a file, such as report.html, "
				   "and '%s' is not one",
				   path);
	vec_for_each(input, inputs)
		if (exists && is_same_file(*input, STDIN_FILENO, &status))
			return error_usage(error, "'%s' is the input; give --html another name",
					   path);
	if (exists && status.st_size && !is_page(path))
		return error_usage(error,
				   "'%s' exists and is not an HTML page; give --html another "
				   "name, or remove it",
				   path);
	return 0;
}

static int open_stream(const char *path, bool json, struct export_target *target,
		       struct error *error)
{
	bool standard = strcmp(path, "-") == 0;
	struct stat status;

	target->name = standard ? "standard output" : path;
	target->stream = standard ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
				  : open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
	if (target->stream < 0 || fstat(target->stream, &status) != 0)
		return cannot_write(target->name, errno, error);
	if (json && is_same_file("-", STDOUT_FILENO, &status))
		return error_usage(error, "--json takes standard output; give --html a file");
	if (isatty(target->stream))
		return error_usage(error, "%s is a terminal; redirect it, or give --html a file",
				   target->name);
	return 0;
}

static int open_file(const char *path, struct export_target *target, struct error *error)
{
	const char *slash = strrchr(path, '/');
	char *copy = xstrdup(path);
	int failure = folder_open(dirname(copy), &target->folder, error);

	free(copy);
	target->name = slash ? slash + 1 : path;
	return failure ? cannot_write(path, failure, error) : 0;
}

int html_file_write(struct html_file *file, struct summary *summary, struct sweep *sweep,
		    struct error *error)
{
	struct output *output = &file->output;
	const struct export_target *target = output->target;
	struct writer page = WRITER_IN_MEMORY;
	int failure = html_encode(summary, sweep, &page, error);

	if (!failure) {
		/* Under `ulimit -f`, fail with a message and do not die. */
		sighandler_t before = signal(SIGXFSZ, SIG_IGN);

		writer_put(&output->writer, page.bytes, page.used);
		failure = output_publish(output, error);
		signal(SIGXFSZ, before);
		if (failure)
			cannot_write(target->name, failure, error);
		else
			guide_print(target, "Report", "open ", target->name, " in a browser");
	}
	writer_free(&page);
	return failure;
}

int html_file_open(struct html_file *file, const char *path, const string_list *inputs, bool json,
		   struct error *error)
{
	struct export_target *target = &file->target;

	*file = (struct html_file){
		{ .stream = -1, .replace = true, .guide = json ? stderr : stdout }
	};

	int failure = output_is_stream(path)
			      ? open_stream(path, json, target, error)
			      : check_replacing(inputs, path, error) ?: open_file(path, target, error);

	if (failure)
		return failure;
	failure = output_open(&file->output, target, target->name, false, error);
	return failure ? cannot_write(path, failure, error) : 0;
}

void html_file_close(struct html_file *file, int failure)
{
	if (file->output.target)
		output_close(&file->output);
	output_close_target(&file->target, failure);
}
