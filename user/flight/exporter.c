#include "flight/exporter.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/child.h"
#include "base/text.h"
#include "importers/import.h"

/* A tenth of a CPU that the job wants too. At the lowest priority it might never finish. */
#define NICENESS 10

struct request {
	char name[NAME_MAX + 1];
	bool lacks_room;
};

static int export_save(const struct folder *first, const struct request *request,
		       save_finisher *finish, void *context, struct error *error)
{
	struct folder *parent = NULL, *folder = NULL;
	int failure = folder_open_again(first, &parent, error)
			      ?: folder_open_below(parent, request->name, &folder, error);
	int fd = failure ? -1
			 : openat(folder_fd(folder), CAPTURE_FILE_NAME,
				  O_RDWR | O_NOFOLLOW | O_CLOEXEC);

	if (!failure && fd < 0)
		failure = error_set(error, errno, "cannot open the capture in '%s': %s",
				    folder_path(folder), strerror(errno));
	failure = failure ?: finish(context, folder, fd, request->lacks_room, error);
	fflush(stdout);
	if (fd >= 0) {
		char *safe = text_for_terminal(folder_path(folder));

		close(fd);
		fprintf(stderr, "saved to %s\n", safe);
		free(safe);
	}
	folder_abandon(folder);
	folder_close(parent);
	return failure;
}

static void give_way(void)
{
	sigset_t signals;

	child_offer_to_oom_killer();
	setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICENESS);
	/* What is sent to the whole job is the recorder's to act on, and there is a last save. */
	sigfillset(&signals);
	sigdelset(&signals, SIGTSTP);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_NAME, "ebprof-export");
}

static _Noreturn void serve(int fd, const struct folder *parent, save_finisher *finish,
			    void *context)
{
	struct request request;
	struct error error;

	give_way();
	while (recv(fd, &request, sizeof(request), 0) == sizeof(request)) {
		bool done = export_save(parent, &request, finish, context, &error) == 0;

		if (!done)
			warn_user("%s", error.text);
		malloc_trim(0);
		send(fd, &done, sizeof(done), MSG_NOSIGNAL);
	}
	_exit(0);
}

int exporter_start(struct exporter *exporter, const struct folder *parent, save_finisher *finish,
		   void *context, struct error *error)
{
	int ends[2];

	*exporter = (struct exporter){ .fd = -1 };
	fflush(NULL);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0 ||
	    (exporter->pid = fork()) < 0)
		return error_set(error, errno,
				 "cannot start the process that exports: %s; check the limits with "
				 "ulimit -a",
				 strerror(errno));
	close(ends[!!exporter->pid]);
	if (!exporter->pid)
		serve(ends[1], parent, finish, context);
	exporter->fd = ends[0];
	return 0;
}

void exporter_ask(struct exporter *exporter, const char *name, bool lacks_room)
{
	struct request request = { .lacks_room = lacks_room };

	snprintf(request.name, sizeof(request.name), "%s", name);
	send(exporter->fd, &request, sizeof(request), MSG_NOSIGNAL);
}

bool exporter_wait(struct exporter *exporter)
{
	bool done = false;

	if (TEMP_FAILURE_RETRY(recv(exporter->fd, &done, sizeof(done), 0)) == sizeof(done))
		return done;
	warn_user("the process that exports has ended, so from now on a save has only its "
		  "capture; 'ebprof export' makes the formats from that");
	exporter_stop(exporter);
	return false;
}

void exporter_hurry(const struct exporter *exporter)
{
	if (exporter->fd >= 0)
		setpriority(PRIO_PROCESS, exporter->pid, getpriority(PRIO_PROCESS, 0));
}

void exporter_stop(struct exporter *exporter)
{
	if (exporter->fd < 0)
		return;
	shutdown(exporter->fd, SHUT_RDWR);
	close(exporter->fd);
	exporter->fd = -1;
	waitpid(exporter->pid, NULL, 0);
}
