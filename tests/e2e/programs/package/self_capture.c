/* Records itself on command. It builds as strict C99 and as C++11. */
#include <ebprof/capture.h>
#include <ebprof/trace.h>
#include <stdio.h>
#include <string.h>

static struct ebprof_capture capture = EBPROF_CAPTURE_INIT;
static const char *const arguments[] = { "--sources", "scopes", NULL };
static struct ebprof_capture_options options = { arguments, NULL, NULL };

static void answer(int result)
{
	printf("%d %s\n", result, result ? capture.error : capture.folder);
}

static void in_block(const char *logdir)
{
	EBPROF_CAPTURE(logdir, &options);
	EBPROF_SCOPE("in block");
}

#ifdef __cplusplus
static void with_object(const char *logdir)
{
	ebprof::Capture object(logdir, &options);

	EBPROF_INSTANT("with object");
	printf("%s\n", object && object.stop() ? object.folder() : object.error());
}
#endif

int main(int argc, char **argv)
{
	char line[4096];

	options.program = argc > 1 ? argv[1] : NULL;
	setvbuf(stdout, NULL, _IOLBF, 0);
	puts("ready");
	while (fgets(line, sizeof(line), stdin)) {
		const char *command = strtok(line, " \n"), *word = strtok(NULL, "\n");

		if (strcmp(command, "start") == 0) {
			answer(ebprof_capture_start(&capture, word, &options));
		} else if (strcmp(command, "other") == 0) {
			struct ebprof_capture other = EBPROF_CAPTURE_INIT;

			ebprof_capture_start(&other, word, &options);
			puts(other.error);
		} else if (strcmp(command, "stop") == 0) {
			answer(ebprof_capture_stop(&capture));
		} else if (strcmp(command, "block") == 0) {
			in_block(word);
			puts("left");
#ifdef __cplusplus
		} else if (strcmp(command, "object") == 0) {
			with_object(word);
#endif
		} else {
			EBPROF_SCOPE_NAMED("scope", command);
			puts("done");
		}
	}
	return 0;
}
