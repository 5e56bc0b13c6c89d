/* torch's own functions for this would throw on a symbolic or nested tensor. */
#include "agent/pytorch/inputs.h"

#include <string.h>

#include "agent/pytorch/layout.h"
#include "agent/spans/spans.h"

/* torch.profiler leaves out what is in a longer list. */
#define LONGEST_LIST 30

struct text {
	char *start, *at;
	bool is_cut;
};

struct values {
	const struct torch_value *items;
	size_t count;
};

/* By c10::ScalarType, whose numbers are in saved models and so never change. */
static const char *const type_names[] = {
	"unsigned char",
	"signed char",
	"short int",
	"int",
	"long int",
	"c10::Half",
	"float",
	"double",
	"c10::complex<c10::Half>",
	"c10::complex<float>",
	"c10::complex<double>",
	"bool",
	"c10::qint8",
	"c10::quint8",
	"c10::qint32",
	"c10::BFloat16",
	"c10::quint4x2",
	"c10::quint2x4",
	[23] = "c10::Float8_e5m2",
	"c10::Float8_e4m3fn",
	"c10::Float8_e5m2fnuz",
	"c10::Float8_e4m3fnuz",
	"short unsigned int",
	"unsigned int",
	"long unsigned int",
};

static void put(struct text *text, const char *words)
{
	size_t length = strlen(words);

	if (length < (size_t)(text->start + INPUT_TEXT_BYTES - text->at))
		text->at = stpcpy(text->at, words);
	else
		text->is_cut = true;
}

static void put_number(struct text *text, uint64_t number)
{
	char digits[24], *at = digits + sizeof(digits);

	*--at = '\0';
	do
		*--at = (char)('0' + number % 10);
	while (number /= 10);
	put(text, at);
}

static bool has_no_shape(const uintptr_t *tensor)
{
	/* What is extra begins with a pointer to the symbolic sizes. */
	const uintptr_t *extra = (const void *)tensor[torch_layout.extra];

	return tensor[0] == torch_layout.undefined || tensor[0] == torch_layout.nested ||
	       (extra && extra[0]);
}

static bool keeps_its_shape(const uintptr_t *tensor)
{
	for (size_t i = 0; i < KINDS_OF_TENSOR; i++)
		if (tensor[0] == torch_layout.shaped[i])
			return true;
	return false;
}

static void put_shape(struct text *text, const uintptr_t *tensor)
{
	const struct torch_shape *shape = shape_of(tensor);
	const int64_t *sizes = shape->count > INLINE_DIMENSIONS ? shape->outside : shape->inside;

	if (has_no_shape(tensor)) {
		put(text, "[]");
	} else if (!keeps_its_shape(tensor)) {
		put(text, "null");
	} else {
		put(text, "[");
		for (size_t i = 0; i < shape->count; i++) {
			put(text, i ? ", " : "");
			put_number(text, sizes[i]);
		}
		put(text, "]");
	}
}

static const char *type_of(const uintptr_t *tensor)
{
	uint16_t type = shape_of(tensor)->type;

	if (has_no_shape(tensor))
		return "";
	return type < ARRAY_SIZE(type_names) && type_names[type] ? type_names[type] : "unknown";
}

static bool is_scalar(const struct torch_value *value)
{
	return value->tag >= TAG_FIRST_SCALAR && value->tag <= torch_layout.bool_tag;
}

/* Returns its type. */
static const char *put_list(struct text *dims, const struct torch_value *value)
{
	const struct torch_value *const *ends = (const void *)(value->object + torch_layout.items);
	struct values list = { ends[0], ends[1] - ends[0] };
	bool has_tensors = torch_layout.is_tensor_list(value);

	put(dims, "[");
	for (size_t i = 0; has_tensors && list.count <= LONGEST_LIST && i < list.count; i++) {
		put(dims, i ? ", " : "");
		if (list.items[i].tag == TAG_TENSOR)
			put_shape(dims, list.items[i].object);
		else
			put(dims, "[]");
	}
	put(dims, "]");
	if (has_tensors)
		return "TensorList";
	return !list.count || (is_scalar(list.items) && list.count <= LONGEST_LIST) ? "ScalarList"
										    : "";
}

/* Returns its type. */
static const char *put_value(struct text *dims, const struct torch_value *value)
{
	if (value->tag == torch_layout.list_tag)
		return put_list(dims, value);
	if (value->tag == TAG_TENSOR) {
		put_shape(dims, value->object);
		return type_of(value->object);
	}
	put(dims, "[]");
	return is_scalar(value) ? "Scalar" : "";
}

static void close_text(struct text *text)
{
	put(text, "]");
	if (text->is_cut)
		memcpy(text->start, SPAN_TOO_LONG, sizeof(SPAN_TOO_LONG));
}

bool inputs_describe(const struct torch_record *record, struct input_texts *texts)
{
	const struct values *inputs =
		(const void *)((const uintptr_t *)record + torch_layout.inputs);
	struct text dims = { texts->dims, texts->dims }, types = { texts->types, texts->types };

	if (!inputs->count)
		return false;
	for (size_t i = 0; i < inputs->count; i++) {
		put(&dims, i ? ", " : "[");
		put(&types, i ? ", \"" : "[\"");
		put(&types, put_value(&dims, &inputs->items[i]));
		put(&types, "\"");
	}
	close_text(&dims);
	close_text(&types);
	return true;
}
