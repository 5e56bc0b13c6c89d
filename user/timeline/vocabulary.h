/* The names that carry meaning between those who fill a timeline and those who read it. */
#pragma once

#define CAT_SCOPE "scope"
#define CAT_FUNC "func"
#define CAT_USDT "usdt"
#define KEY_UNREADABLE "unreadable" /* text: what an event lacks, such as "arg0,arg2" */

#define CAT_STEP "step"
#define KEY_STEP_NUM "step_num" /* int */

/* A kernel is on a device track. A transfer or a collective is on the thread that made it. */
#define CAT_KERNEL "kernel"
#define CAT_TRANSFER "gpu_memcpy"
#define CAT_COLLECTIVE "nccl"
#define KEY_BYTES "bytes" /* uint */

/* Instants on a thread, with KEY_BYTES. */
#define CAT_MEMORY "memory"
#define NAME_ALLOC "alloc"
#define NAME_FREE "free"
#define KEY_ALLOCATOR "allocator" /* text */
#define KEY_ADDRESS "address"     /* uint */

/* Each is also the name of its source. Spans in the first and the third are waits of a thread. */
#define CAT_NET "net"
#define CAT_PCIE "pcie"
#define CAT_IO "io"
#define CAT_COUNTERS "counters"
#define CAT_NVML "nvml"
#define CAT_TRACEPOINT "tracepoint"

/* Of a wait, which runs from the start of a call's first sleep to the end of its last. */
#define KEY_CALL "call"                   /* text: the system call; absent for a page fault */
#define KEY_SLEEPS "sleeps"               /* uint: present if there were several */
#define KEY_ASLEEP_NS "asleep_ns"         /* uint: their sum, present if there were several */
#define KEY_BEGAN_EARLIER "began_earlier" /* bool: before the thread was recorded */
#define KEY_PEER "peer"                   /* text: ADDRESS:PORT, as in network.flows */
#define KEY_LOCAL "local"                 /* text */
#define KEY_PROTOCOL "protocol"           /* text: tcp or udp */
#define KEY_OR_OTHERS "or_others" /* bool: a poll that might have been for another of its files */
#define KEY_FILE "file"           /* text */
#define KEY_MOUNT "mount"         /* text: as in io.mounts */
#define KEY_FSTYPE "fstype"       /* text */
/* Slow requests to a disk, on async tracks. They overlap each other, and the waits for them. */
#define CAT_BLOCK "block"

/* Instants on the losses track. */
#define CAT_LOSS "lost"
#define NAME_LOSS "lost events"
#define KEY_SOURCE "source" /* text */
#define KEY_COUNT "count"   /* uint */

/*
 * A thread-state track has disjoint spans with these three names. Where it has none, the state was
 * not measured. An argument that is not known is left out.
 */
#define CAT_SCHED "sched"
#define STATE_RUNNING "running"   /* KEY_CPU */
#define STATE_RUNNABLE "runnable" /* KEY_CPU (where it ran next), and who woke or preempted it */
#define STATE_BLOCKED "blocked"   /* KEY_STATE */
#define KEY_CPU "cpu"             /* uint */
#define KEY_STATE "state"         /* text: the kernel's letter, one of S D T t X Z P I */
#define KEY_WOKEN_BY "woken_by"   /* text: a thread's name, "interrupt" or "softirq" */
#define KEY_WAKER_TID "waker_tid" /* uint: absent for a hardware interrupt */
#define KEY_WAKER_CPU "waker_cpu" /* uint: present whenever a wake-up began the span */
#define KEY_PREEMPTED_BY "preempted_by"   /* text: a thread's name */
#define KEY_PREEMPTER_TID "preempter_tid" /* uint */
#define KEY_THROTTLED "throttled" /* bool, on a runnable span: present if a CPU limit held it */

/* Text, on a blocked span, however short: the kind of call that it slept in. */
#define KEY_BLOCKED_IN "blocked_in"
#define BLOCKED_IN_LOCK "lock" /* a futex that is used as a mutex, or a file lock */
#define BLOCKED_IN_GIL "gil"
#define BLOCKED_IN_FUTEX "futex" /* any other: a condition, a semaphore, a barrier or a join */
#define BLOCKED_IN_SLEEP "sleep"
#define BLOCKED_IN_POLL "poll" /* also select and epoll */
#define BLOCKED_IN_ACCEPT "accept"
#define BLOCKED_IN_RECV "recv" /* on an IPv4 or IPv6 socket, like the next */
#define BLOCKED_IN_SEND "send"
#define BLOCKED_IN_PIPE "pipe" /* also a Unix socket, an eventfd or a terminal */
#define BLOCKED_IN_FILE "file"
#define BLOCKED_IN_FAULT "fault"
#define BLOCKED_IN_CHILD "child"
#define KEY_FUTEX "futex" /* uint, with BLOCKED_IN_FUTEX: a 16-bit hash of its address */

/*
 * A CPU track repeats the running spans, named after their thread, with KEY_STATE saying how each
 * ended ("R" if it was still runnable; absent if unfinished). A gap is time not spent on a target.
 */
#define KEY_PID "pid"           /* uint */
#define KEY_TID "tid"           /* uint */
#define KEY_PRIORITY "priority" /* int: the kernel's, where 120 is normal */

/* Why a source is unavailable where the kernel refused BPF. */
#define REASON_NO_BPF "it needs BPF"
/* How the warning of that begins. */
#define WARNING_NO_BPF "only what needs no BPF is recorded: "

/*
 * GPU calls, on the thread that made them. A HIP call has the runtime's category, as in PyTorch's
 * traces. The stream that a call names is an address, and not the number of a device track.
 */
#define CAT_GPU_RUNTIME "cuda_runtime"
#define CAT_GPU_DRIVER "cuda_driver"
#define CAT_NVTX "nvtx"
#define KEY_KERNEL "kernel"               /* text: demangled */
#define KEY_GRID "grid"                   /* text: "8,1,1" */
#define KEY_BLOCK "block"                 /* text */
#define KEY_STREAM_HANDLE "stream_handle" /* text: "0x55d0c0de" */
#define KEY_DIRECTION "direction"         /* text: HtoD, DtoH, DtoD, HtoH or PtoP */
#define KEY_RESULT "result"               /* int: 0 for success */

/*
 * Work on a GPU. Its device track is named after the GPU's row in TABLE_GPUS, and `index` is the
 * process's own number for that GPU. A device track with no name is from ebprof_kernel.
 *
 * CAT_KERNEL: the demangled name, KEY_GRID, KEY_BLOCK, and the three below.
 * CAT_TRANSFER: named like "Memcpy HtoD (Pinned -> Device)"; KEY_BYTES, KEY_DIRECTION, the kinds.
 * CAT_GPU_MEMSET: named like "Memset (Device)"; KEY_BYTES, KEY_TO_KIND.
 */
#define CAT_GPU_MEMSET "gpu_memset"
#define KEY_REGISTERS "registers"           /* uint: for each thread */
#define KEY_STATIC_SHARED "static_shared"   /* uint: bytes */
#define KEY_DYNAMIC_SHARED "dynamic_shared" /* uint: bytes */
#define KEY_FROM_KIND "from_kind" /* text: pageable, pinned, device, array, managed or unknown */
#define KEY_TO_KIND "to_kind"     /* text */
#define KEY_TO_DEVICE "to_device" /* uint: of a peer copy, by the process's numbers */
#define KEY_GRAPH "graph"         /* uint: present for the nodes of a graph */
/* uint: the same on a call and on all the work that it started; unique within a process. */
#define KEY_CORRELATION "correlation"
/* Sealing adds these, and KEY_STEP_NUM, to work whose call it finds. */
#define KEY_SCOPE "scope"                       /* text: the innermost one around the call */
#define KEY_STEP_GUESSED "step_guessed"         /* bool: present if its thread has no steps */
#define KEY_BEFORE_LAUNCH_NS "before_launch_ns" /* uint: present if the clocks say so */

/*
 * For importers only: a call as the GPU's own tracing saw it, on its thread, with KEY_CORRELATION
 * and the call's name. The probes may have recorded that call too, so readers never get this
 * category: they get one span, of the runtime or the driver, that has the correlation.
 */
#define CAT_GPU_CALL_ECHO "gpu_call_echo"

/*
 * Rows are keyed by PCI address, as "0000:3b:00.0". Whoever knows them sets address, name, uuid and
 * memory_bytes; NVML sets index; CUPTI sets sm_count, compute_major, compute_minor, clock_khz and
 * memory_bytes_per_s.
 */
#define TABLE_GPUS "gpus"
/* A row for each GPU and hardware counter, keyed by the name of its series. */
#define TABLE_GPU_COUNTERS "gpu_counters"

/* A framework's operators, and the names that its user gave to parts of the program. */
#define CAT_CPU_OP "cpu_op"
#define CAT_USER_ANNOTATION "user_annotation"
/* PyTorch's steps, which it calls "ProfilerStep#12". */
#define NAME_PROFILER_STEP "ProfilerStep"
#define KEY_INPUT_DIMS "Input Dims"  /* text: "[[8, 3], []]" */
#define KEY_INPUT_TYPES "Input type" /* text: such as ["float", "Scalar"] */
#define KEY_OP_TYPE "op_type" /* text: such as "MatMul", where the name does not say it all */

/* Python calls, named by their qualified name, and waits for the GIL, which have `is_wait`. */
#define CAT_PYTHON "python"
#define NAME_GIL_WAIT "wait for the GIL"
#define KEY_HELD_BY "held_by"       /* text: the thread that had the GIL as a wait began */
#define KEY_HOLDER_TID "holder_tid" /* uint */
/* Keyed by pid: pid, version, and gil_measured, a bool. */
#define TABLE_PYTHON "python.processes"
/* Keyed by "PID/TID", for the threads that waited at all: wait_ns. */
#define TABLE_GIL_WAITS "gil_waits"
#define KEY_LINE "line" /* uint: of a call, with KEY_FILE: where its function begins */

/*
 * Instants on a samples track, each with KEY_STACK. The first two have KEY_WEIGHT_NS. The last
 * three have KEY_STATE, and KEY_WAIT_REASON unless the thread was running.
 */
#define CAT_SAMPLE "sample"
#define SAMPLE_ON_CPU "on-CPU"           /* KEY_CPU */
#define SAMPLE_OFF_CPU "off-CPU"         /* at the start of one long wait */
#define SAMPLE_AT_START "stack at start" /* at the start of the window */
#define SAMPLE_AT_END "stack at end"
#define KEY_STACK "stack"             /* uint: a stack_id */
#define KEY_WEIGHT_NS "weight_ns"     /* uint: the time that it stands for */
#define KEY_WAIT_REASON "wait_reason" /* text: in words, such as "a mutex held by thread 12" */
/* uint: at the start or the end, the one thread that can end a wait that has no time limit. */
#define KEY_WAITS_FOR "waits_for_tid"
/* Off-CPU time that has no stack has one of these gaps for one, so that the total is right. */
#define GAP_SHORT_WAITS "[short waits]" /* a sum, with no state or reason, at about its end */
#define GAP_UNREAD_WAIT "[long wait, stack not read]"
