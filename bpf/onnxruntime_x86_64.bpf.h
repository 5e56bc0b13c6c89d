/*
 * Finds a node from the arguments of LaunchKernelStep::Execute. None of these layouts is public, so
 * every call is checked: two separate chains of pointers must agree on the node's index and type.
 */
#pragma once

#include "bpf/onnxruntime.h"
#include "bpf/returns_x86_64.bpf.h"
#include "bpf/user_memory.bpf.h"

#define STEP_NODE_INDEX 8
#define SESSION_STATE_KERNELS 0xe0
#define KERNEL_INFO 8
#define SHORT_STRING_LIMIT 15

/* libstdc++'s */
struct cxx_string {
	__u64 text, length, capacity, unused;
};

struct kernel_info {
	__u64 helper, node, definition;
};

struct graph_node {
	__u64 index;
	struct cxx_string name, type;
};

struct kernel_definition {
	struct cxx_string type;
	__u64 versions;
	struct cxx_string domain, provider;
};

#define READ_OBJECT(object, address) read_user(&(object), sizeof(object), address, false)
#define IS_STRING(object, member, address) \
	is_string(&(object).member, (address) + __builtin_offsetof(typeof(object), member))

static __always_inline bool is_string(const struct cxx_string *string, __u64 address)
{
	if (string->text == address + __builtin_offsetof(struct cxx_string, capacity))
		return string->length <= SHORT_STRING_LIMIT;
	return string->capacity > SHORT_STRING_LIMIT && string->length <= string->capacity;
}

/* `limit` is one less than a power of two. Returns the bytes copied, or -1. */
static __always_inline long copy_string(char *to, const struct cxx_string *string, __u64 limit)
{
	__u64 length = string->length < limit ? string->length : limit;

	barrier_var(length);
	length &= limit;
	return read_user(to, length, string->text, false) ? length : -1;
}

static __always_inline bool start_alike(const struct cxx_string *a, const struct cxx_string *b)
{
	__u64 first = 0, second = 0;

	return a->length == b->length && copy_string((char *)&first, a, 7) > 0 &&
	       copy_string((char *)&second, b, 7) > 0 && first == second;
}

/* The first argument of both functions is where the result goes, and the second is `this`. */
static __always_inline __u64 called_object(struct pt_regs *regs)
{
	return regs->rsi;
}

static __always_inline bool describe_node(struct ort_frame *frame, struct pt_regs *regs)
{
	__u64 index = read_word(called_object(regs) + STEP_NODE_INDEX);
	__u64 kernels = read_word(read_word(regs->rdx) + SESSION_STATE_KERNELS);
	__u64 kernel = read_word(kernels + index * sizeof(__u64));
	struct kernel_definition definition;
	struct kernel_info info;
	struct graph_node node;

	if (!READ_OBJECT(info, read_word(kernel + KERNEL_INFO)) || !READ_OBJECT(node, info.node) ||
	    !READ_OBJECT(definition, info.definition) || node.index != index ||
	    !IS_STRING(node, name, info.node) || !IS_STRING(node, type, info.node) ||
	    !IS_STRING(definition, type, info.definition) ||
	    !IS_STRING(definition, domain, info.definition) ||
	    !IS_STRING(definition, provider, info.definition) ||
	    !start_alike(&node.type, &definition.type))
		return false;

	long name = copy_string(frame->text, &node.name, ORT_NAME_LIMIT);

	if (name < 0)
		return false;

	long type = copy_string(frame->text + name, &definition.type, ORT_WORD_LIMIT);

	if (type < 0)
		return false;

	long provider =
		copy_string(frame->text + name + type, &definition.provider, ORT_WORD_LIMIT);

	frame->span.subject = index;
	frame->span.name_length = name;
	frame->span.type_length = type;
	frame->span.provider_length = provider;
	frame->span.name_is_cut = node.name.length > ORT_NAME_LIMIT;
	return provider > 0;
}
