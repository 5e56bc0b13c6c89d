/*
 * Lets a C or C++ program record itself, with nothing to link. It drives the `ebprof` program,
 * which needs root, or through that a server, which needs no privileges.
 *
 *	struct ebprof_capture capture = EBPROF_CAPTURE_INIT;
 *
 *	if (ebprof_capture_start(&capture, "logs", NULL) != 0)
 *		fprintf(stderr, "%s\n", capture.error);
 *	train();
 *	if (ebprof_capture_stop(&capture) == 0)
 *		printf("see %s\n", capture.folder);
 *
 * Any thread may call these, but only one at a time for each capture, and no signal handler.
 * With -DEBPROF_DISABLE they do nothing and succeed. On anything but x86-64 Linux they fail.
 */
#ifndef EBPROF_CAPTURE_H
#define EBPROF_CAPTURE_H

#ifdef __cplusplus
/* It is written in C, which some C++ warnings object to. */
#pragma GCC system_header
#endif

/* Any member may be NULL. */
struct ebprof_capture_options {
	/* Options of `ebprof record`, or with a server of `ebprof remote`, and then NULL. */
	const char *const *arguments;
	/* HOST:PORT of an `ebprof serve`. By default $EBPROF_SERVER; "" is none. */
	const char *server;
	/* By default $EBPROF_PROGRAM, or else `ebprof` in $PATH. */
	const char *program;
};

struct ebprof_capture {
	char folder[4096];   /* absolute */
	char error[1280];    /* of the last call */
	char warnings[4096]; /* so far, each on a line; any that do not fit are left out */

	/* Private. */
	int owner, socket;
	unsigned long socket_inode;
};

/* clang-format off */
#define EBPROF_CAPTURE_INIT { "", "", "", 0, 0, 0 }
/* clang-format on */

#include "detail/driver.h"

/*
 * Returns 0 once everything is being recorded, or -1 with the cause and the remedy in
 * capture->error. The files go to a new folder in `logdir`, whose path is then in capture->folder.
 * `options` may be NULL. A process has one capture at a time.
 */
EBPROF_DRIVER int ebprof_capture_start(struct ebprof_capture *capture, const char *logdir,
				       const struct ebprof_capture_options *options)
{
	return ebprof_driver_start(capture, logdir, options, NULL);
}

/* Returns 0 once the files are whole, or -1 with capture->error. Either way it may start again. */
EBPROF_DRIVER int ebprof_capture_stop(struct ebprof_capture *capture)
{
	return ebprof_driver_stop(capture, NULL);
}

/* Records until the end of the block. A failure is printed on standard error, and no more. */
#ifdef __cplusplus
#define EBPROF_CAPTURE(logdir, options) \
	const ebprof::Capture EBPROF_DRIVER_NAME(__COUNTER__)(logdir, options)

extern "C++" {
namespace ebprof
{
/* Records for as long as it lives. It never throws; an error that nobody asked for is printed. */
class Capture
{
      public:
	explicit Capture(const char *logdir, const ebprof_capture_options *options = nullptr)
	{
		ebprof_capture_start(&state, logdir, options);
	}
	Capture(const Capture &) = delete;
	Capture &operator=(const Capture &) = delete;
	~Capture()
	{
		if (was_asked && !state.owner)
			state.error[0] = '\0';
		ebprof_driver_end_block(&state);
	}

	/* Ends it early. False if it failed, now or at its start. */
	bool stop()
	{
		if (state.owner) {
			was_asked = false;
			ebprof_capture_stop(&state);
		}
		return static_cast<bool>(*this);
	}
	explicit operator bool() const
	{
		return !state.error[0];
	}
	const char *error() const
	{
		was_asked = true;
		return state.error;
	}
	const char *folder() const
	{
		return state.folder;
	}
	const char *warnings() const
	{
		return state.warnings;
	}

      private:
	ebprof_capture state = EBPROF_CAPTURE_INIT;
	mutable bool was_asked = false;
};
} // namespace ebprof
}
#else
#define EBPROF_CAPTURE(logdir, options)                                                 \
	__attribute__((cleanup(ebprof_driver_end_block), unused)) struct ebprof_capture \
	EBPROF_DRIVER_NAME(__COUNTER__) = ebprof_driver_begin_block(logdir, options)
#endif

#endif
