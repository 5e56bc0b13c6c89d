/* Decodes capture/cuts.h, and cuts to the window the spans that began before it. */
#pragma once

#include "importers/decoding.h"

void cuts_decode(struct capture_import *import, const struct record_header *record, size_t size);
/* For an event that began before the window. False if it does not belong there. */
bool cuts_take_earlier(struct decoding *decoding, track_id track, const struct event *event);
/* Whether the capture has a RECORD_EARLIER_SPAN for the spans that began before its window. */
bool decoding_is_given_earlier(struct decoding *decoding);
/* After the decoders have finished. */
void cuts_finish(struct capture_import *import);
