#include "record/kernel.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/units.h"
#include "record/kernel_types.h"
#include "record/notices.h"
#include "record/rings.h"

#define CONTROL_RING_SIZE (4 * MIB)

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list args)
	__attribute__((format(printf, 2, 0)));

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list args)
{
	return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, args);
}

static int open_maps(struct recorder *recorder)
{
	LIBBPF_OPTS(bpf_map_create_opts, mappable, .map_flags = BPF_F_MMAPABLE);

	recorder->shared_fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "ebprof_shared", sizeof(uint32_t),
					     sizeof(struct shared_state), 1, &mappable);
	if (recorder->shared_fd < 0)
		return recorder->shared_fd;
	recorder->losses_fd = bpf_map_create(BPF_MAP_TYPE_PERCPU_ARRAY, "ebprof_losses",
					     sizeof(uint32_t), sizeof(struct loss_counts), 1, NULL);
	if (recorder->losses_fd < 0)
		return recorder->losses_fd;
	recorder->control_fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "ebprof_control", 0, 0,
					      CONTROL_RING_SIZE, NULL);
	if (recorder->control_fd < 0)
		return recorder->control_fd;

	void *shared = mmap(NULL, sizeof(struct shared_state), PROT_READ | PROT_WRITE, MAP_SHARED,
			    recorder->shared_fd, 0);

	if (shared == MAP_FAILED)
		return -errno;
	recorder->shared = shared;
	return 0;
}

int kernel_open(struct recorder *recorder, struct btf *types, struct error *error)
{
	const struct record_options *options = recorder->options;

	libbpf_set_print(options->verbose ? print_libbpf : NULL);
	recorder->types = kernel_types_new(types);
	if (!recorder->types)
		return error_set(error, errno, "cannot start: %s; check the limits with ulimit -a",
				 strerror(errno));

	int cpus = libbpf_num_possible_cpus();
	int failure = cpus < 0 ? cpus : open_maps(recorder);

	if (failure)
		return error_set(error, failure, "cannot create BPF maps: %s; run 'ebprof doctor'",
				 strerror(-failure));

	struct ring_plan plan = rings_plan(cpus, options->buffer_size, options->ring_count);

	if (options->buffer_size && options->buffer_size < plan.count * plan.size &&
	    !options->quiet)
		recorder_warn(recorder, "--buffer-size was raised to %s, the least that works",
			      format_size(plan.count * plan.size).text);
	recorder->shared->all = options->all;
	recorder->shared->own_pid = getpid();
	recorder->shared->reader_pid = recorder->tap ? recorder->tap->reader : 0;
	recorder->shared->cpus_per_ring = plan.cpus_per_ring;
	recorder_describe(recorder, "ring buffers: %u of %s", plan.count,
			  format_size(plan.size).text);
	return rings_new(plan, &recorder->rings, error);
}

int kernel_do_without(struct recorder *recorder, struct error *error)
{
	void *shared = recorder->shared
			       ?: mmap(NULL, sizeof(struct shared_state), PROT_READ | PROT_WRITE,
				       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (shared == MAP_FAILED)
		return error_set(error, errno, "cannot start: %s; check the limits with ulimit -a",
				 strerror(errno));
	recorder->shared = shared;
	recorder->without_bpf = true;
	return 0;
}

static int share_maps(struct recorder *recorder, struct bpf_object *object)
{
	const struct {
		const char *name;
		int fd;
	} maps[] = {
		{ "shared", recorder->shared_fd },
		{ "losses", recorder->losses_fd },
		{ "control", recorder->control_fd },
		{ "rings", rings_map_fd(recorder->rings) },
	};
	int failure = 0;

	for (size_t i = 0; !failure && i < ARRAY_SIZE(maps); i++) {
		struct bpf_map *map = bpf_object__find_map_by_name(object, maps[i].name);

		failure = map ? bpf_map__reuse_fd(map, maps[i].fd) : 0;
	}
	return failure;
}

/* Until this, a skeleton's `bss` and `data` are only the copies that the maps were filled from. */
static int map_variables(struct bpf_object *object)
{
	struct bpf_map *map;
	size_t size;

	bpf_object__for_each_map(map, object) {
		void *copy = (void *)bpf_map__initial_value(map, &size);

		if (copy && bpf_map__is_internal(map) &&
		    bpf_map__map_flags(map) == BPF_F_MMAPABLE &&
		    mmap(copy, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
			 bpf_map__fd(map), 0) == MAP_FAILED)
			return -errno;
	}
	return 0;
}

static bool is_uprobe(const struct bpf_program *program)
{
	return strncmp(bpf_program__section_name(program), "uprobe", strlen("uprobe")) == 0;
}

const struct bpf_object_open_opts *recorder_open_options(const struct recorder *recorder)
{
	return kernel_types_options(recorder->types);
}

int recorder_load(struct recorder *recorder, struct bpf_object *object, struct error *error)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, object)
		if (is_uprobe(program) && recorder->features.multi_uprobes)
			bpf_program__set_expected_attach_type(program, ATTACH_UPROBE_MULTI);

	int failure = share_maps(recorder, object) ?: kernel_types_select(recorder->types, object);

	failure = failure ?: bpf_object__load(object);
	failure = failure ?: map_variables(object);
	if (failure)
		return error_set(error, failure,
				 "the kernel refused the program '%s': %s; --verbose shows why",
				 bpf_object__name(object), strerror(-failure));
	bpf_object__for_each_program(program, object)
		if (!is_uprobe(program) && bpf_program__autoload(program) &&
		    bpf_program__autoattach(program))
			vec_push(&recorder->kernel_programs, program);
	return 0;
}

static const char *tracepoint_name(const struct bpf_program *program)
{
	return basename(bpf_program__section_name(program));
}

void recorder_keep_link(struct recorder *recorder, struct bpf_link *link)
{
	vec_push(&recorder->kernel_links, (struct link){ .libbpf = link });
}

static int attach_program(struct recorder *recorder, const struct bpf_program *program,
			  struct error *error)
{
	if (recorder->options->dry_run)
		return 0;

	struct bpf_link *link = bpf_program__attach(program);

	if (!link)
		return error_set(error, errno,
				 "cannot attach to the tracepoint %s: %s; --verbose shows more",
				 tracepoint_name(program), strerror(errno));
	recorder_keep_link(recorder, link);
	return 0;
}

int recorder_attach_in_kernel(struct recorder *recorder, const struct bpf_program *program,
			      struct error *error)
{
	recorder_describe(recorder, "kernel: listens to %s", tracepoint_name(program));
	return attach_program(recorder, program, error);
}

int kernel_attach(struct recorder *recorder, const char *owner, struct error *error)
{
	size_t first = recorder->kernel_links.count;
	char names[512] = "";
	int failure = 0;

	vec_for_each(program, &recorder->kernel_programs) {
		size_t used = strlen(names);

		snprintf(names + used, sizeof(names) - used, "%s%s", used ? ", " : "",
			 tracepoint_name(*program));
		failure = failure ?: attach_program(recorder, *program, error);
	}
	recorder->kernel_programs.count = 0;
	if (failure)
		link_closer_take(recorder->closer, &recorder->kernel_links, first);
	else
		recorder_describe(recorder, "%s: on%s%s", owner,
				  names[0] ? "; listens in the kernel to " : "", names);
	return failure;
}

static void write_loss(struct recorder *recorder, enum source_id source, uint64_t *written,
		       const struct loss_counts *counts, int cpus, uint64_t now)
{
	uint64_t total = 0;

	for (int cpu = 0; cpu < cpus; cpu++)
		total += counts[cpu].by_source[source];
	notice_loss(recorder, source, now, total, written);
}

void kernel_collect_losses(struct recorder *recorder, uint64_t now)
{
	if (recorder->without_bpf)
		return;

	int cpus = libbpf_num_possible_cpus();
	struct loss_counts *counts = xcalloc(cpus, sizeof(*counts));
	uint32_t zero = 0;

	if (bpf_map_lookup_elem(recorder->losses_fd, &zero, counts) == 0) {
		write_loss(recorder, SOURCE_ID_RECORDER, &recorder->lost_lifecycle, counts, cpus,
			   now);
		vec_for_each(active, &recorder->sources)
			write_loss(recorder, active->source->id, &active->lost, counts, cpus, now);
	}
	free(counts);
}

void kernel_close(struct recorder *recorder)
{
	const int fds[] = { recorder->shared_fd, recorder->losses_fd, recorder->control_fd };

	if (recorder->shared)
		munmap(recorder->shared, sizeof(*recorder->shared));
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
	kernel_types_free(recorder->types);
	vec_free(&recorder->kernel_programs);
	vec_free(&recorder->kernel_links);
}

void kernel_set_target(struct recorder *recorder, pid_t pid, bool target)
{
	__u64 *word = &recorder->shared->targets[pid % PID_LIMIT / 64], bit = 1ULL << pid % 64;

	if (target)
		__atomic_fetch_or(word, bit, __ATOMIC_SEQ_CST);
	else
		__atomic_fetch_and(word, ~bit, __ATOMIC_SEQ_CST);
}

bool recorder_is_target(const struct recorder *recorder, pid_t pid)
{
	if (recorder->options->all)
		return pid != getpid() && !(recorder->tap && pid == recorder->tap->reader);
	return __atomic_load_n(&recorder->shared->targets[pid % PID_LIMIT / 64],
			       __ATOMIC_SEQ_CST) >>
		       pid % 64 &
	       1;
}

bool recorder_kernel_has_type(const struct recorder *recorder, const char *name)
{
	return kernel_types_have(recorder->types, name);
}

const struct kernel_features *recorder_features(const struct recorder *recorder)
{
	return &recorder->features;
}
