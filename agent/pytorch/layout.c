/* Finds the layout by looking for known values, since it differs between releases. */
#include "agent/pytorch/layout.h"

#include <string.h>

#include "agent/loader.h"
#include "agent/pytorch/inputs.h"

#define FLOAT 6
#define LONG 4
/* No release has a smaller tensor, record or list. */
#define LAST_SHAPE_OFFSET 9
#define RECORD_WORDS 32
#define LIST_WORDS 5

struct torch_layout torch_layout;

/* An at::Tensor is a pointer, and the C interface gives the address of one. */
typedef const uintptr_t **tensor_handle;

static struct {
	int (*make)(int64_t count, const int64_t *sizes, const int64_t *strides, int32_t type,
		    int32_t device_type, int32_t device, tensor_handle *result);
	int (*free)(tensor_handle tensor);
	void (*squeeze)(tensor_handle tensor, const int64_t *dimensions, size_t count);
	void (*require_gradient)(tensor_handle tensor, bool required);

	const uintptr_t *tensor;
	uintptr_t stack_top;
} probe;

static const int64_t sizes[] = { 2, 3, 5, 7, 2, 3 }, strides[] = { 630, 210, 42, 6, 3, 1 };
/* None of them has the size 1, so squeezing changes nothing. */
static const int64_t squeezed[] = { 2, 0, 1 };

static uintptr_t methods_of(const char *table)
{
	const uintptr_t *start = dlsym(torch.library, table);

	return start ? (uintptr_t)(start + 2) : 0;
}

static bool find_symbols(void)
{
	static const char *const shaped[KINDS_OF_TENSOR] = {
		"_ZTVN3c1010TensorImplE",       "_ZTVN2at11QTensorImplE",
		"_ZTVN2at16SparseTensorImplE",  "_ZTVN2at19SparseCsrTensorImplE",
		"_ZTVN2at17BatchedTensorImplE", "_ZTVN2at9functorch17BatchedTensorImplE",
	};

	for (size_t i = 0; i < KINDS_OF_TENSOR; i++)
		torch_layout.shaped[i] = methods_of(shaped[i]);
	torch_layout.undefined = methods_of("_ZTVN3c1019UndefinedTensorImplE");
	torch_layout.nested = methods_of("_ZTVN2at6native16NestedTensorImplE");
	return TORCH_FIND(torch_layout.is_tensor_list, "_ZNK3c106IValue12isTensorListEv") &&
	       TORCH_FIND(probe.make, "aoti_torch_empty_strided") &&
	       TORCH_FIND(probe.free, "aoti_torch_delete_tensor_object") &&
	       TORCH_FIND(probe.squeeze,
			  "_ZN2at4_ops13squeeze__dims4callERNS_6TensorEN3c108ArrayRefIlEE") &&
	       TORCH_FIND(probe.require_gradient, "_ZN2at4_ops14requires_grad_4callERNS_6TensorEb");
}

/* A new tensor has its storage, no gradient, nothing extra, and its version. */
static bool find_extra(const uintptr_t *tensor)
{
	for (size_t at = 2; at + 3 < torch_layout.shape; at++) {
		if (may_be_address(tensor[at]) && !tensor[at + 1] && !tensor[at + 2] &&
		    may_be_address(tensor[at + 3])) {
			torch_layout.extra = at + 2;
			return true;
		}
	}
	return false;
}

/* `small` has the last three sizes, and `large` has all, which is too many to keep inside. */
static bool find_shape(const uintptr_t *small, const uintptr_t *large)
{
	for (torch_layout.shape = 2; torch_layout.shape <= LAST_SHAPE_OFFSET;
	     torch_layout.shape++) {
		const struct torch_shape *few = shape_of(small), *many = shape_of(large);

		if (few->count == 3 && !memcmp(few->inside, sizes + 3, 3 * sizeof(*sizes)))
			return small[0] == torch_layout.shaped[0] && few->type == FLOAT &&
			       many->type == LONG && many->count == 6 &&
			       may_be_address((uintptr_t)many->outside) &&
			       !memcmp(many->outside, sizes, sizeof(sizes)) && find_extra(small);
	}
	return false;
}

/* The dispatcher puts the inputs on this thread's stack, so nothing else is followed. */
static const struct torch_value *find_inputs(const uintptr_t *record)
{
	for (size_t at = 0; at + 1 < RECORD_WORDS; at++) {
		const struct torch_value *values = (const void *)record[at];

		if (record[at + 1] == 2 && record[at] > (uintptr_t)__builtin_frame_address(0) &&
		    record[at] < probe.stack_top && values->object == probe.tensor &&
		    values->tag == TAG_TENSOR) {
			torch_layout.inputs = at;
			return values;
		}
	}
	return NULL;
}

static void find_items(const struct torch_value *list)
{
	for (size_t at = 2; may_be_address((uintptr_t)list->object) && at + 1 < LIST_WORDS; at++) {
		const struct torch_value *items = (const void *)list->object[at];

		if (may_be_address(list->object[at]) &&
		    list->object[at + 1] - list->object[at] == 3 * sizeof(*items) &&
		    (int64_t)items[0].object == squeezed[0] &&
		    (int64_t)items[2].object == squeezed[2]) {
			torch_layout.items = at;
			torch_layout.list_tag = list->tag;
		}
	}
}

static void **on_start(void **context, const struct torch_record *record)
{
	const struct torch_value *inputs = find_inputs((const void *)record);

	if (inputs && !strcmp(torch.name(record), "aten::squeeze_"))
		find_items(&inputs[1]);
	else if (inputs && !strcmp(torch.name(record), "aten::requires_grad_"))
		torch_layout.bool_tag = inputs[1].tag;
	*context = NULL;
	return context;
}

static bool watch_operators(tensor_handle tensor)
{
	uint64_t handle = torch.add_local(torch_callback(on_start, NULL, true));

	probe.tensor = *tensor;
	probe.stack_top = (uintptr_t)__builtin_frame_address(0);
	probe.squeeze(tensor, squeezed, 3);
	probe.require_gradient(tensor, false);
	torch.remove(handle);
	return torch_layout.bool_tag > TAG_FIRST_SCALAR &&
	       torch_layout.list_tag > torch_layout.bool_tag;
}

bool inputs_learn_layout(void)
{
	static bool known;
	tensor_handle small = NULL, large = NULL;

	if (known || !find_symbols())
		return known;
	loader_keep_forks_out();
	known = !probe.make(3, sizes + 3, strides + 3, FLOAT, 0, 0, &small) &&
		!probe.make(6, sizes, strides, LONG, 0, 0, &large) && find_shape(*small, *large) &&
		watch_operators(small);
	if (small)
		probe.free(small);
	if (large)
		probe.free(large);
	loader_let_forks_in();
	return known;
}
