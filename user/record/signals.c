#include "record/signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

/* Blocked by ebprof beyond any one recording, and not by whoever started it. */
static sigset_t held;

static sigset_t save_requests(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	return set;
}

static void hold(int number)
{
	sigset_t set, before;

	sigemptyset(&set);
	sigaddset(&set, number);
	pthread_sigmask(SIG_BLOCK, &set, &before);
	if (!sigismember(&before, number))
		sigaddset(&held, number);
}

void signals_hold_save_requests(void)
{
	hold(SIGUSR1);
}

void signals_hold_endings(void)
{
	hold(SIGINT);
	hold(SIGTERM);
	hold(SIGHUP);
}

void signals_admit_endings(void)
{
	sigset_t endings = held, kept = save_requests();

	sigdelset(&endings, SIGUSR1);
	sigandset(&held, &held, &kept);
	pthread_sigmask(SIG_UNBLOCK, &endings, NULL);
}

void signals_blocked_for_command(sigset_t *blocked)
{
	pthread_sigmask(SIG_BLOCK, NULL, blocked);
	for (int number = 1; number < SIGRTMIN; number++)
		if (sigismember(&held, number) == 1)
			sigdelset(blocked, number);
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
	sigorset(&blocked, &blocked, &held);
	pthread_sigmask(SIG_SETMASK, &blocked, NULL);
	return first;
}
