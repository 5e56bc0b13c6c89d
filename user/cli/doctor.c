/* ebprof doctor: what this host supports, and what to do about what it lacks. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "gpu/nvml/diagnosis.h"
#include "gpu/nvml/monitor/library.h"
#include "perf/event.h"
#include "record/features.h"
#include "record/recorder.h"

static const struct command_syntax doctor_syntax = {
	"doctor",
	"Usage: sudo ebprof doctor\n"
	"\n"
	"Shows what this host supports. It loads the BPF programs, and attaches to nothing.\n"
	"The exit status is 1 if BPF cannot be used here.\n",
	(const struct option_spec[]){ { 0 } },
};

static void print_finding(const char *verdict, const char *subject, const char *detail)
{
	char *safe = text_for_terminal(detail);

	printf("%-8s %-22s %s\n", verdict, subject, safe);
	free(safe);
}

static bool print_need(const char *subject, int failure, const char *fine,
		       const struct error *error)
{
	print_finding(failure ? "MISSING" : "ok", subject, failure ? error->text : fine);
	return !failure;
}

static void print_wish(const char *subject, bool present, const char *with, const char *without)
{
	print_finding(present ? "ok" : "limited", subject, present ? with : without);
}

static void print_features(const struct kernel_features *features)
{
	print_wish("multi-uprobe links", features->multi_uprobes,
		   "thousands of functions attach at once",
		   "probes are placed one by one, which is slow for many; Linux 6.10 has them");
	print_wish("sleepable uprobes", features->sleepable_uprobes,
		   "strings are read even from untouched pages",
		   "a string in a page that was never touched cannot be read; Linux 6.0 has them");
	print_wish(
		"memory at thread exit", features->memory_at_exit,
		"a thread's last scopes are read as it ends",
		"recording scopes adds a check to every system call; Linux 6.16 does not need it");
	print_wish("wake-up context", features->preempt_count_offset != 0,
		   "a waking thread is told from an interrupt", "wakers are not named");
	print_wish("time-stamp counter", features_ticks_are_steady(), "steady across CPUs",
		   "the kernel does not trust it, so the times of scopes may be off");
}

static void print_hardware_counters(void)
{
	struct pmu_set pmus;
	struct error cause;

	pmu_set_read(&pmus, PMU_FOLDER);
	print_wish("hardware counters", event_check_hardware(&pmus, &cause) == 0,
		   "cycles and instructions are counted by default", cause.text);
	pmu_set_free(&pmus);
}

static int check_cupti(struct error *finding)
{
	char scope[8] = "";

	io_read_text(scope, sizeof(scope), "/proc/sys/kernel/yama/ptrace_scope");
	if (scope[0] == '3')
		return error_set(
			finding, EPERM,
			"kernel.yama.ptrace_scope is 3, so no agent can be loaded for --gpu");
	return nvidia_driver_is_loaded()
		       ? 0
		       : error_set(finding, ENODEV,
				   "--gpu needs NVIDIA's driver, which is not loaded");
}

static const struct source_help {
	const char *name, *gives;
	/* For what the host may well lack. It may replace the text even if it succeeds. */
	int (*check)(struct error *finding);
} source_helps[] = {
	{ "scopes", "scopes of programs that use <ebprof/trace.h>" },
	{ "sched", "when each thread ran, and what it waited for" },
	{ "funcs", "functions and probes, with --func, --usdt or --scope", features_check_uprobes },
	{ "samples", "stacks on and off the CPUs, and at both ends of a recording" },
	{ "python", "Python frames and waits for the GIL; --dry-run tries a target's interpreter" },
	{ "pytorch", "operators, through the agent; --dry-run tells whether it can get in" },
	{ "traceme", "TensorFlow's and JAX's operators and scopes, through the agent" },
	{ "net", "connections, waits for them, and the host's NICs" },
	{ "pcie", "links, errors and DMA" },
	{ "io", "waits for files and disks" },
	{ "counters", "perf events, with more through --events" },
	{ "tracepoint", "any kernel tracepoint, with --tracepoint" },
	{ "cuda", "CUDA runtime and driver calls, by uprobes", features_check_uprobes },
	{ "hip", "HIP calls, by uprobes", features_check_uprobes },
	{ "nccl", "NCCL collectives, by uprobes", features_check_uprobes },
	{ "mpi", "MPI's collectives, by uprobes", features_check_uprobes },
	{ "nvtx", "NVTX ranges and marks, by uprobes", features_check_uprobes },
	{ "onnxruntime", "ONNX Runtime's runs and nodes, by uprobes", features_check_uprobes },
	{ "usd", "USD's trace scopes, through the agent" },
	{ "nvml", "", nvml_diagnose },
	{ "cupti", "kernels and copies with --gpu; --dry-run tells whether a target has a CUPTI",
	  check_cupti },
};

static void print_source(const char *name, const struct error *error)
{
	struct error finding = { "its programs load" };
	bool limited = false;
	char subject[64];

	for (size_t i = 0; !error && i < ARRAY_SIZE(source_helps); i++) {
		const struct source_help *help = &source_helps[i];

		if (strcmp(help->name, name) != 0)
			continue;
		snprintf(finding.text, sizeof(finding.text), "%s", help->gives);
		limited = help->check && help->check(&finding);
	}
	snprintf(subject, sizeof(subject), "source %s", name);
	print_finding(error     ? "MISSING"
		      : limited ? "limited"
				: "ok",
		      subject, (error ?: &finding)->text);
}

int command_doctor(char **argv, struct error *error)
{
	struct kernel_features features;
	struct utsname host = { 0 };
	struct arguments rest;
	struct error cause;
	int failure = arguments_parse(&doctor_syntax, argv, NULL, &rest, error);

	if (!failure && (rest.operands.count || rest.after_dashes))
		failure =
			error_usage(error, "doctor takes no arguments; write just 'ebprof doctor'");
	vec_free(&rest.operands);
	if (failure)
		return failure;
	uname(&host);
	printf("%s %s on %s, %ld CPUs\n", host.sysname, host.release, host.machine,
	       sysconf(_SC_NPROCESSORS_ONLN));

	bool allowed = print_need("privileges", features_check_privileges(&cause),
				  "BPF programs may be loaded", &cause);
	bool typed = print_need("kernel types (BTF)", features_find(&features, NULL, &cause),
				"/sys/kernel/btf/vmlinux", &cause);

	print_need("uprobes", features_check_uprobes(&cause), "scopes and functions can be probed",
		   &cause);

	if (allowed && typed) {
		print_features(&features);
		print_hardware_counters();
		if (print_need("following processes", recorder_try_sources(print_source, &cause),
			       "forks, execs and exits are seen", &cause))
			return 0;
	}
	fflush(stdout);
	return error_set(error, ENOTSUP,
			 "at most --gpu, --gpu-counters and nvml can record here; see the lines "
			 "marked MISSING");
}
