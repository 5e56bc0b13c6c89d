/* The parts of a timeline. Only this folder and its tests look inside. */
#pragma once

#include "base/table.h"
#include "timeline/gpu/linking.h"
#include "timeline/kept.h"
#include "timeline/stacks.h"
#include "timeline/steps.h"
#include "timeline/store.h"

struct stacks {
	VEC(struct stack_frame) frames;
	VEC(struct stack) list;
	struct table frame_ids, stack_ids;
};

struct kept {
	kept_plane_list planes;
	struct spill bytes;
	struct table tracks; /* a set of track_id */
};

struct timeline {
	struct timeline_info info;
	struct names names;
	struct store store;
	struct step_rule step_rule;
	struct gpu_linking gpu;
	struct stacks stacks;
	struct kept kept;
	VEC(struct track) tracks;
	/* Each maps a key to one more than its place in the list, as a uint32_t. */
	struct table track_places, process_places, thread_places, source_places, label_places,
		warning_places;
	struct table series;      /* a track_id to its struct series */
	struct table track_hosts; /* a track_id to a name_id */
	struct table tables;      /* a name_id to a row_list * */
	struct table rows;        /* the name_ids of a table and a key to a struct row * */
};

void kept_init(struct kept *kept, int spill_folder);
void kept_free(struct kept *kept);
void stacks_init(struct stacks *stacks);
void stacks_free(struct stacks *stacks);
void series_store_all(struct timeline *timeline);
void rows_free_all(struct timeline *timeline);
