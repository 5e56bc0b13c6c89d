/* An operator's input shapes and types, worded as in the traces of torch.profiler. */
#pragma once

#include "agent/pytorch/library.h"

#define INPUT_TEXT_BYTES 2000

struct input_texts {
	char dims[INPUT_TEXT_BYTES], types[INPUT_TEXT_BYTES];
};

/* Runs two operators on tensors of its own. False if it cannot find its way in them. */
bool inputs_learn_layout(void);
/* In a start callback that needs inputs. It calls nothing that can throw. False if it has none. */
bool inputs_describe(const struct torch_record *record, struct input_texts *texts);
