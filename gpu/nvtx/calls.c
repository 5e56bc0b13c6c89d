#include "gpu/nvtx/calls.h"

#define SAME_PLACE(ours, theirs)                                        \
	_Static_assert(offsetof(struct nvtx_attributes, ours) ==        \
			       offsetof(nvtxEventAttributes_t, theirs), \
		       "BPF must read " #theirs " where NVTX has it")

SAME_PLACE(category, category);
SAME_PLACE(payload_type, payloadType);
SAME_PLACE(payload, payload);
SAME_PLACE(message_type, messageType);
SAME_PLACE(message, message);
_Static_assert((int)NVTX_MESSAGE_TEXT == NVTX_MESSAGE_TYPE_ASCII &&
		       (int)NVTX_MESSAGE_WIDE == NVTX_MESSAGE_TYPE_UNICODE &&
		       (int)NVTX_MESSAGE_HANDLE == NVTX_MESSAGE_TYPE_REGISTERED,
	       "BPF must know NVTX's message types");

#define CALL(module, call, landing, action, form)                                       \
	{                                                                               \
		"nvtx" #call, SLOT(module, call), landing,                              \
		{                                                                       \
			{                                                               \
				action, NVTX_FORM_##form,                               \
					NVTX_CB_MODULE_##module == NVTX_CB_MODULE_CORE2 \
			}                                                               \
		}                                                                       \
	}

/* The landings are those that name OpenCL objects, or CUDA objects in wide characters. */
const struct nvtx_call nvtx_calls[NVTX_CALL_COUNT] = {
	CALL(CORE, RangePop, SLOTS_OPENCL + 1, NVTX_POP, TEXT),
	CALL(CORE2, DomainRangePop, SLOTS_OPENCL + 2, NVTX_POP, TEXT),
	CALL(CORE, RangeEnd, SLOTS_OPENCL + 3, NVTX_END, TEXT),
	CALL(CORE2, DomainRangeEnd, SLOTS_OPENCL + 4, NVTX_END, TEXT),
	CALL(CORE, RangePushW, SLOTS_OPENCL + 5, NVTX_PUSH, WIDE),
	CALL(CORE, RangePushEx, SLOTS_OPENCL + 6, NVTX_PUSH, ATTRIBUTES),
	CALL(CORE, RangePushA, SLOTS_OPENCL + 7, NVTX_PUSH, TEXT),
	CALL(CORE2, DomainRangePushEx, SLOTS_OPENCL + 8, NVTX_PUSH, ATTRIBUTES),
	CALL(CORE, RangeStartW, SLOTS_OPENCL + 9, NVTX_START, WIDE),
	CALL(CORE, RangeStartEx, SLOTS_OPENCL + 10, NVTX_START, ATTRIBUTES),
	CALL(CORE, RangeStartA, SLOTS_OPENCL + 11, NVTX_START, TEXT),
	CALL(CORE2, DomainRangeStartEx, SLOTS_OPENCL + 12, NVTX_START, ATTRIBUTES),
	CALL(CORE, MarkW, SLOTS_OPENCL + 13, NVTX_MARK, WIDE),
	CALL(CORE, MarkEx, SLOTS_OPENCL + 14, NVTX_MARK, ATTRIBUTES),
	CALL(CORE, MarkA, SLOT(CUDA, NameCuContextW), NVTX_MARK, TEXT),
	CALL(CORE2, DomainMarkEx, SLOT(CUDA, NameCuStreamW), NVTX_MARK, ATTRIBUTES),
};
