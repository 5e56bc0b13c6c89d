/* The records of the nvtx source, and what its BPF program shares with the collector. */
#pragma once

#include "bpf/record.h"
#include "bpf/user_text.h"

#define NVTX_OPEN_LIMIT 8192 /* pushed ranges that are open at once, in all threads together */
#define NVTX_LABEL_LIMIT 63  /* of the name of a domain or a category */
#define NVTX_WIDE_LIMIT (USER_TEXT_LIMIT / 4)
/* That of the ranges which <ebprof/trace.h> makes with -DEBPROF_NVTX. */
#define NVTX_OWN_CATEGORY 0x65627066

/* Each action but NVTX_POP is also the kind of a record. */
enum nvtx_action {
	NVTX_MARK = 0,
	NVTX_PUSH = 1, /* its record is the whole range */
	NVTX_START = 2,
	NVTX_END = 3,
	NVTX_POP = 4,
};

#define NVTX_LOST_HALVES 5 /* the kind of a struct nvtx_gap_record */

enum nvtx_form {
	NVTX_FORM_TEXT = 0,
	NVTX_FORM_WIDE = 1,
	NVTX_FORM_ATTRIBUTES = 2,
};

enum nvtx_origin {
	NVTX_FROM_TABLE = 0,   /* a landing, at which ebprof has pointed a slot */
	NVTX_FROM_EXPORT = 1,  /* a function of a library such as libnvToolsExt */
	NVTX_FROM_LIBRARY = 2, /* ebprof's own library */
};

enum nvtx_naming {
	NVTX_UNNAMED = 0,
	NVTX_NAMED = 1,
	NVTX_NAME_CUT = 2,
	NVTX_NAME_UNREADABLE = 3,
	NVTX_NAME_REGISTERED = 4, /* with nobody, or with another tool */
};

/* Its name, its domain's and its category's follow. The header is that of a range's start. */
struct nvtx_event_record {
	struct record_header header;
	__u64 duration; /* of a pushed range, if it ended */
	__u64 id;       /* of a start or an end. Only those from the library are unique */
	__u64 payload;
	__s32 payload_type;
	__u32 category;
	__u32 pid;
	__u16 name_length; /* in bytes */
	__u8 domain_length, category_length;
	__u8 naming; /* enum nvtx_naming */
	__u8 origin; /* enum nvtx_origin */
	__u8 wide;   /* the name is UTF-32 */
	__u8 ended;
	__u32 unused;
};

/* Starts or ends were dropped from `since` until the header's time, in any process. */
struct nvtx_gap_record {
	struct record_header header;
	__u64 since;
};

/* A value of the `open_ranges` map. */
struct nvtx_event {
	struct nvtx_event_record record;
	char text[USER_TEXT_ROOM + 2 * (NVTX_LABEL_LIMIT + 1)];
};

/* What a probe is on. For the library, the action and the form are arguments instead. */
union nvtx_site {
	struct {
		__u64 action : 3, form : 2, has_domain : 1, origin : 2;
		__u64 id_is_argument : 1; /* a start returns its text or its attributes */
		/* Of an export: its file's code around the probe, and where its slot's value is. */
		__u64 code_before : 24, code_size : 24, slot_in_rdx : 1;
	};
	__u64 cookie;
};

/* The parts of nvtxEventAttributes_t that are read. */
struct nvtx_attributes {
	__u32 unused_version, category;
	__u64 unused_color;
	__s32 payload_type, unused;
	__u64 payload;
	__s32 message_type, padding;
	__u64 message;
};

enum nvtx_message_type {
	NVTX_MESSAGE_TEXT = 1,
	NVTX_MESSAGE_WIDE = 2,
	NVTX_MESSAGE_HANDLE = 3,
};
