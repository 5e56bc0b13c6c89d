/*
 * Finds a node from the arguments of LaunchKernelStep::Execute. None of these layouts is public, so
 * every call is checked: two separate chains of pointers must agree on the node's index and type.
 */
#pragma once

#include "bpf/onnxruntime.h"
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

#define READ_OBJECT(object, address) read_user(&(object), sizeof(object), address, may_sleep)
#define IS_STRING(object, member, address) \
	is_string(&(object).member, (address) + __builtin_offsetof(typeof(object), member))

/* 0 if it cannot be read. */
static __always_inline __u64 word_at(__u64 address, bool may_sleep)
{
	__u64 word = 0;

	READ_OBJECT(word, address);
	return word;
}

static __always_inline bool is_string(const struct cxx_string *string, __u64 address)
{
	if (string->text == address + __builtin_offsetof(struct cxx_string, capacity))
		return string->length <= SHORT_STRING_LIMIT;
	return string->capacity > SHORT_STRING_LIMIT && string->length <= string->capacity;
}

/* `limit` is one less than a power of two. Returns the bytes copied, or -1. */
static __always_inline long copy_string(char *to, const struct cxx_string *string, __u64 limit,
					bool may_sleep)
{
	__u64 length = string->length < limit ? string->length : limit;

	barrier_var(length);
	length &= limit;
	return read_user(to, length, string->text, may_sleep) ? length : -1;
}

static __always_inline bool start_alike(const struct cxx_string *a, const struct cxx_string *b,
					bool may_sleep)
{
	__u64 first = 0, second = 0;

	return a->length == b->length && copy_string((char *)&first, a, 7, may_sleep) > 0 &&
	       copy_string((char *)&second, b, 7, may_sleep) > 0 && first == second;
}

/* The first argument of both functions is where the result goes, and the second is `this`. */
static __always_inline __u64 called_object(struct pt_regs *regs)
{
	return regs->rsi;
}

static __always_inline bool describe_node(struct ort_frame *frame, struct pt_regs *regs,
					  bool may_sleep)
{
	__u64 index = word_at(called_object(regs) + STEP_NODE_INDEX, may_sleep);
	__u64 kernels = word_at(word_at(regs->rdx, may_sleep) + SESSION_STATE_KERNELS, may_sleep);
	__u64 kernel = word_at(kernels + index * sizeof(__u64), may_sleep);
	struct kernel_definition definition;
	struct kernel_info info;
	struct graph_node node;

	if (!READ_OBJECT(info, word_at(kernel + KERNEL_INFO, may_sleep)) ||
	    !READ_OBJECT(node, info.node) || !READ_OBJECT(definition, info.definition) ||
	    node.index != index || !IS_STRING(node, name, info.node) ||
	    !IS_STRING(node, type, info.node) || !IS_STRING(definition, type, info.definition) ||
	    !IS_STRING(definition, domain, info.definition) ||
	    !IS_STRING(definition, provider, info.definition) ||
	    !start_alike(&node.type, &definition.type, may_sleep))
		return false;

	long name = copy_string(frame->text, &node.name, ORT_NAME_LIMIT, may_sleep);

	if (name < 0)
		return false;

	long type = copy_string(frame->text + name, &definition.type, ORT_WORD_LIMIT, may_sleep);

	if (type < 0)
		return false;

	long provider = copy_string(frame->text + name + type, &definition.provider, ORT_WORD_LIMIT,
				    may_sleep);

	frame->span.subject = index;
	frame->span.name_length = name;
	frame->span.type_length = type;
	frame->span.provider_length = provider;
	frame->span.name_is_cut = node.name.length > ORT_NAME_LIMIT;
	return provider > 0;
}
