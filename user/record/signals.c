#include "record/signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

static bool holds_save_requests;

static sigset_t save_requests(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	return set;
}

void signals_hold_save_requests(void)
{
	sigset_t set = save_requests(), before;

	pthread_sigmask(SIG_BLOCK, &set, &before);
	holds_save_requests |= !sigismember(&before, SIGUSR1);
}

void signals_blocked_for_command(sigset_t *blocked)
{
	pthread_sigmask(SIG_BLOCK, NULL, blocked);
	if (holds_save_requests)
		sigdelset(blocked, SIGUSR1);
}

int signals_open_save_requests(void)
{
	sigset_t set = save_requests();

	return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* For good, so that a closed pipe or a size limit is a write error. */
static void add_write_signals(sigset_t *set)
{
	sigaddset(set, SIGPIPE);
	sigaddset(set, SIGXFSZ);
}

int signals_catch(sigset_t *blocked_before)
{
	struct sigaction hangup;
	sigset_t ending, blocked;

	sigemptyset(&ending);
	sigaddset(&ending, SIGINT);
	sigaddset(&ending, SIGTERM);
	/* Not under nohup. */
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaddset(&ending, SIGHUP);
	blocked = ending;
	add_write_signals(&blocked);
	signals_blocked_for_command(blocked_before);
	pthread_sigmask(SIG_BLOCK, &blocked, NULL);
	return signalfd(-1, &ending, SFD_CLOEXEC | SFD_NONBLOCK);
}

struct interruption signals_release(int *fd, const sigset_t *blocked_before)
{
	struct interruption first = { 0 };
	struct signalfd_siginfo caught;
	sigset_t blocked = *blocked_before;

	while (*fd >= 0 && read(*fd, &caught, sizeof(caught)) > 0)
		if (!first.number)
			first = (struct interruption){ (int)caught.ssi_signo,
						       caught.ssi_code == SI_KERNEL };
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	add_write_signals(&blocked);
	if (holds_save_requests)
		sigaddset(&blocked, SIGUSR1);
	pthread_sigmask(SIG_SETMASK, &blocked, NULL);
	return first;
}
