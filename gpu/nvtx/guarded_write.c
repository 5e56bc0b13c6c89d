/*
 * process_vm_writev pins the target's page before it reads the source. Our source is a page that is
 * not there yet, so the call waits with the page pinned, and the guard is asked during that wait.
 */
#include "gpu/nvtx/guarded_write.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/memory.h"

#define PAGE 4096
#define PAGE_WORDS (PAGE / sizeof(uint64_t))

struct transfer {
	pid_t tid;
	uint64_t address;
	uint64_t *page;
	int done_fd, result;
};

/* Some CPUs copy byte by byte between like offsets, and the target could see half a pointer. */
static size_t source_index(const struct transfer *transfer)
{
	return (transfer->address + PAGE / 2) % PAGE / sizeof(uint64_t);
}

static int copy(const struct transfer *transfer)
{
	struct iovec from = { transfer->page + source_index(transfer), sizeof(uint64_t) };
	struct iovec to = { (void *)transfer->address, sizeof(uint64_t) };

	return process_vm_writev(transfer->tid, &from, 1, &to, 1, 0) < 0 ? -errno : 0;
}

static void *copy_in_thread(void *context)
{
	struct transfer *transfer = context;

	transfer->result = copy(transfer);
	eventfd_write(transfer->done_fd, 1);
	return NULL;
}

/* A descriptor that holds up whoever reads the page, or -1. */
static int catch_faults(void *page)
{
	struct uffdio_api api = { UFFD_API };
	struct uffdio_register range = { { (uintptr_t)page, PAGE }, UFFDIO_REGISTER_MODE_MISSING };
	int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK);

	if (fd < 0 || (!ioctl(fd, UFFDIO_API, &api) && !ioctl(fd, UFFDIO_REGISTER, &range)))
		return fd;
	close(fd);
	return -1;
}

static bool supply(const struct transfer *transfer, int fault_fd, uint64_t word)
{
	uint64_t contents[PAGE_WORDS] = { 0 };
	struct uffdio_copy request = { (uintptr_t)transfer->page, (uintptr_t)contents, PAGE };

	contents[source_index(transfer)] = word;
	return ioctl(fault_fd, UFFDIO_COPY, &request) == 0;
}

static int write_pinned(struct transfer *transfer, int fault_fd, uint64_t word, write_guard *guard,
			const void *context)
{
	struct pollfd waits[] = { { fault_fd, POLLIN },
				  { transfer->done_fd = eventfd(0, EFD_CLOEXEC), POLLIN } };
	pthread_t thread;

	if (transfer->done_fd < 0)
		return -errno;

	int failure = -pthread_create(&thread, NULL, copy_in_thread, transfer);

	if (!failure) {
		while (poll(waits, ARRAY_SIZE(waits), -1) < 0 && errno == EINTR)
			;
		if (!(waits[0].revents && guard(context) && supply(transfer, fault_fd, word))) {
			failure = waits[0].revents ? -ECANCELED : 0;
			mprotect(transfer->page, PAGE, PROT_NONE);
			ioctl(fault_fd, UFFDIO_WAKE,
			      &(struct uffdio_range){ (uintptr_t)transfer->page, PAGE });
		}
		pthread_join(thread, NULL);
	}
	close(transfer->done_fd);
	return failure ?: transfer->result;
}

int guarded_write(pid_t tid, uint64_t address, uint64_t word, write_guard *guard,
		  const void *context)
{
	struct transfer transfer = { tid, address,
				     mmap(NULL, PAGE, PROT_READ | PROT_WRITE,
					  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) };

	if (transfer.page == MAP_FAILED)
		return -errno;

	int fault_fd = catch_faults(transfer.page);
	int result;

	if (fault_fd >= 0) {
		result = write_pinned(&transfer, fault_fd, word, guard, context);
		close(fault_fd);
	} else {
		transfer.page[source_index(&transfer)] = word;
		result = guard(context) ? copy(&transfer) : -ECANCELED;
	}
	munmap(transfer.page, PAGE);
	return result;
}
