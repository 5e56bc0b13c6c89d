/* What stands between serve's network process and the rest. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "serve/messages.h"
#include "serve/sandbox.h"
#include "unit.h"

static bool is_taken(const struct request *request, size_t size)
{
	static struct request received;
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
	assert_int_equal(send(ends[0], request, size, 0), size);

	bool taken = request_receive(ends[1], &received);

	close(ends[0]);
	close(ends[1]);
	return taken;
}

#define PLACE(field)                                                                  \
	{                                                                             \
		offsetof(struct request, field), sizeof(((struct request *)0)->field) \
	}

static void a_malformed_request_is_not_taken(void **state)
{
	static const size_t places[][2] = {
		PLACE(kind),
		PLACE(order.product),
		PLACE(order.omissions),
		PLACE(order.pid_count),
		PLACE(order.label_count),
		PLACE(order.pod),
		PLACE(order.container),
		PLACE(order.step),
		PLACE(order.host),
		PLACE(order.caller),
		PLACE(order.labels[ORDER_MOST_LABELS - 1]),
		PLACE(order.events),
		PLACE(order.raw_events),
	};
	static struct request two[2];

	assert_true(is_taken(two, sizeof(*two)));
	assert_false(is_taken(two, sizeof(*two) - 1));
	assert_false(is_taken(two, sizeof(*two) + 1));
	for (size_t i = 0; i < sizeof(places) / sizeof(*places); i++) {
		memset(two, 0, sizeof(two));
		memset((char *)two + places[i][0], 'x', places[i][1]);
		assert_false(is_taken(two, sizeof(*two)));
	}
}

static bool is_denied(long result)
{
	return result == -1 && errno == EPERM;
}

/* The number of the first call that is not as it should be. */
static int try_calls(int own)
{
	struct sockaddr nowhere = { AF_UNIX };
	const bool as_meant[] = {
		send(own, "", 1, 0) == 1,
		is_denied(syscall(SYS_openat, AT_FDCWD, "/", O_RDONLY)),
		is_denied(socket(AF_INET, SOCK_STREAM, 0)),
		is_denied(sendto(own, "", 1, 0, &nowhere, sizeof(nowhere))),
		is_denied(write(own, "", 1)),
		is_denied(kill(getpid(), 0)),
		is_denied(syscall(SYS_execve, "", NULL, NULL)),
		is_denied(
			syscall(SYS_mmap, NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
	};

	for (size_t i = 0; i < sizeof(as_meant); i++)
		if (!as_meant[i])
			return (int)i + 1;
	return 0;
}

static void the_filter_leaves_no_way_to_files_sockets_or_processes(void **state)
{
	int ends[2], status;

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);

	pid_t child = fork();

	if (child == 0) {
		prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
		syscall(SYS_exit_group, sandbox_filter_calls() ? try_calls(ends[0]) : 100);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	close(ends[0]);
	close(ends[1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_malformed_request_is_not_taken),
		cmocka_unit_test(the_filter_leaves_no_way_to_files_sockets_or_processes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
