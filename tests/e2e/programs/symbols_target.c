/*
 * Burns CPU time in a static function ("own"), in the kernel ("kernel"), or in generated code at
 * GENERATED ("generated"). "sleep" waits.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define GENERATED ((void *)0x70000000)
#define BURN (CLOCKS_PER_SEC / 25)

static __attribute__((noinline)) void hidden_work(void)
{
	for (volatile int i = 0; i < 1000000; i++)
		;
}

static __attribute__((noinline)) void hidden_wait(void)
{
	usleep(300000);
	__asm__ volatile("");
}

static void read_zeros(void)
{
	static char zeros[1 << 20];
	int fd = open("/dev/zero", O_RDONLY);

	if (read(fd, zeros, sizeof(zeros)) < 0)
		_exit(1);
	close(fd);
}

static void burn(void (*work)(void))
{
	for (clock_t end = clock() + BURN; clock() < end;)
		work();
}

int main(void)
{
	/* mov $0x100000, %ecx; 1: dec %ecx; jnz 1b; ret */
	static const char loop[] = "\xb9\x00\x00\x10\x00\xff\xc9\x75\xfc\xc3";
	void *code = mmap(GENERATED, sizeof(loop), PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	char command[32];

	memcpy(code, loop, sizeof(loop));
	setlinebuf(stdout);
	puts("ready");
	while (scanf("%31s", command) == 1) {
		if (strcmp(command, "sleep") == 0)
			hidden_wait();
		else if (strcmp(command, "generated") == 0)
			burn((void (*)(void))code);
		else
			burn(strcmp(command, "kernel") == 0 ? read_zeros : hidden_work);
		puts("done");
	}
	return 0;
}
