/* What the recorder tells the capture and the user, beyond the calls in record/source.h. */
#pragma once

#include "capture/records.h"
#include "record/state.h"

/* `value` may be NULL. */
void notice_text(struct recorder *recorder, enum recorder_record_kind kind, uint32_t subject,
		 const char *text, const char *value);
void notice_moment(struct recorder *recorder, enum recorder_record_kind kind, uint64_t time);
/* Records what `total` has that `*written` lacks, and brings that up to date. */
void notice_loss(struct recorder *recorder, enum source_id source, uint64_t time, uint64_t total,
		 uint64_t *written);
void notice_clocks(struct recorder *recorder);
/* The host, the labels and the step. */
void notice_setting(struct recorder *recorder);

/* One line on a terminal, which each call replaces. */
void notice_progress(struct recorder *recorder, uint64_t now, uint64_t size);
void notice_clear_progress(struct recorder *recorder);
