/*
 * job KIND steps|gaps|plain [FOLDER]: repeats one kind of iteration for ever. Every kind has the
 * same span and thread names, so only measurements can tell them apart.
 */
#define _GNU_SOURCE 1
#include <ebprof/trace.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 4096L
#define FILE_SIZE (8L << 20)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sem_t filled, emptied, asked, answered;
static char block[16 * PAGE] __attribute__((aligned(PAGE)));
static int file;

static void check(int worked, const char *what)
{
	if (!worked) {
		perror(what);
		exit(1);
	}
}

/* Roughly a microsecond for each unit. */
static void work(long units)
{
	unsigned long value = 1;

	for (long i = 0; i < units * 700; i++) {
		value = value * 6364136223846793005UL + 1;
		__asm__ volatile("" : "+r"(value));
	}
}

static void *repeat(void *turn)
{
	for (;;)
		((void (*)(void))turn)();
	return NULL;
}

static void spawn(int count, void (*turn)(void))
{
	for (pthread_t thread; count--;)
		check(pthread_create(&thread, NULL, repeat, (void *)turn) == 0, "pthread_create");
}

static void open_file(int flags)
{
	file = open("data", O_CREAT | O_RDWR, 0600);
	for (long at = 0; at < FILE_SIZE; at += sizeof(block))
		check(write(file, block, sizeof(block)) > 0, "write");
	check(fsync(file) == 0 && close(file) == 0, "fsync");
	check((file = open("data", O_RDWR | flags)) >= 0, "open");
}

static void compute(void)
{
	work(3000);
}

static void tick(void)
{
	usleep(5000);
}

static void await_task(void)
{
	sem_wait(&asked);
}

static void start_idle_pool(void)
{
	spawn(32, await_task);
	spawn(4, tick);
}

static void help_compute(void)
{
	await_task();
	compute();
	sem_post(&answered);
}

static void save(void)
{
	check(pwrite(file, block, sizeof(block), 0) > 0 && fsync(file) == 0, "fsync");
}

static void help_save(void)
{
	await_task();
	for (int i = 0; i < 4; i++)
		save();
	sem_post(&answered);
}

static void delegate(void)
{
	work(50);
	sem_post(&asked);
	sem_wait(&answered);
}

static void start_helper(void)
{
	spawn(1, help_compute);
}

static void start_crowd(void)
{
	spawn(4, compute);
}

static void start_saver(void)
{
	open_file(0);
	spawn(1, help_save);
}

static void hold(long working, long sleeping)
{
	pthread_mutex_lock(&mutex);
	work(working);
	if (sleeping)
		usleep(sleeping);
	pthread_mutex_unlock(&mutex);
}

static void hold_asleep(void)
{
	hold(0, 15000);
	usleep(200);
}

static void hold_briefly(void)
{
	hold(400, 0);
	work(30);
}

static void start_sleeping_holder(void)
{
	spawn(1, hold_asleep);
}

static void start_busy_holder(void)
{
	spawn(1, hold_briefly);
}

static void take_lock(void)
{
	hold(20, 0);
	work(100);
}

static void hold_for_good(void)
{
	pthread_mutex_lock(&mutex);
	sem_post(&answered);
	pthread_mutex_lock(&mutex);
}

static void start_deadlock(void)
{
	spawn(1, hold_for_good);
	sem_wait(&answered);
}

static void log_now_and_then(void)
{
	hold(5, 0);
	check(pwrite(file, block, 100, 0) > 0, "write");
	usleep(2000);
}

static void start_logger(void)
{
	open_file(0);
	spawn(1, log_now_and_then);
}

static void compute_and_log(void)
{
	compute();
	hold(5, 0);
	check(pwrite(file, block, 100, PAGE) > 0, "write");
}

static void rest(void)
{
	work(500);
	usleep(10000);
}

static void open_plain(void)
{
	open_file(0);
}

static void open_direct(void)
{
	open_file(O_DIRECT);
}

static void compute_and_save(void)
{
	work(50);
	save();
}

static void open_existing(void)
{
	check((file = open("data", O_RDONLY)) >= 0, "open");
}

static void read_afresh(void)
{
	work(500);
	posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
	check(pread(file, block, sizeof(block), 0) > 0, "read");
}

static void read_around(void)
{
	for (long at = 0; at < FILE_SIZE; at += FILE_SIZE / 16)
		check(pread(file, block, sizeof(block), at) > 0, "read");
}

static void touch_new_memory(void)
{
	volatile char *memory =
		mmap(NULL, FILE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise((void *)memory, FILE_SIZE, MADV_NOHUGEPAGE);
	for (long at = 0; at < FILE_SIZE; at += PAGE)
		memory[at] = 1;
	munmap((void *)memory, FILE_SIZE);
	work(500);
}

static void touch_evicted_file(void)
{
	volatile char *memory = mmap(NULL, FILE_SIZE, PROT_READ, MAP_SHARED, file, 0);

	posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
	madvise((void *)memory, FILE_SIZE, MADV_RANDOM);
	for (long at = 0; at < FILE_SIZE; at += 16 * PAGE)
		(void)memory[at];
	munmap((void *)memory, FILE_SIZE);
}

static long item_cost;

static void produce(void)
{
	sem_wait(&emptied);
	work(item_cost);
	sem_post(&filled);
}

static void start_producer(long cost)
{
	item_cost = cost;
	sem_init(&emptied, 0, 4);
	spawn(1, produce);
}

static void start_slow_producer(void)
{
	start_producer(10000);
}

static void start_fast_producer(void)
{
	start_producer(500);
}

static void consume(void)
{
	sem_wait(&filled);
	sem_post(&emptied);
	compute();
}

static void consume_input(void)
{
	check(read(STDIN_FILENO, block, 1) == 1, "read");
	work(1000);
}

static void stall_now_and_then(void)
{
	static int turns;

	compute();
	for (int i = ++turns % 50 ? 0 : 100; i > 0; i--)
		save();
}

static const struct kind {
	const char *name;
	void (*turn)(void), (*start)(void);
} kinds[] = {
	{ "compute", compute },
	{ "idle-pool", compute, start_idle_pool },
	{ "helper", delegate, start_helper },
	{ "logging", compute_and_log, start_logger },
	{ "fed", consume, start_fast_producer },
	{ "rest", rest, start_idle_pool },
	{ "crowd", compute, start_crowd },
	{ "sleeping-holder", take_lock, start_sleeping_holder },
	{ "busy-holder", take_lock, start_busy_holder },
	{ "deadlock", take_lock, start_deadlock },
	{ "save", compute_and_save, open_plain },
	{ "helper-saves", delegate, start_saver },
	{ "direct", read_around, open_direct },
	{ "read", read_afresh, open_existing },
	{ "new-memory", touch_new_memory },
	{ "evicted-file", touch_evicted_file, open_plain },
	{ "starved", consume, start_slow_producer },
	{ "piped", consume_input },
	{ "stalls", stall_now_and_then, open_plain },
};

int main(int argc, char **argv)
{
	const struct kind *kind = kinds;

	while (strcmp(kind->name, argv[1]) != 0)
		kind++;
	check(argc < 4 || chdir(argv[3]) == 0, "chdir");
	if (kind->start)
		kind->start();
	puts("ready");
	fflush(stdout);
	for (long number = 0; strcmp(argv[2], "gaps") == 0; number++) {
		kind->turn();
		EBPROF_STEP("iteration", number);
		work(20);
	}
	if (strcmp(argv[2], "steps") != 0)
		repeat((void *)kind->turn);
	for (long number = 0;; number++) {
		EBPROF_STEP("iteration", number);
		kind->turn();
	}
}
