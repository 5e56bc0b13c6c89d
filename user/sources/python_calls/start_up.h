/* Has a command's Pythons wait for the agent, through a module that they import as they start. */
#pragma once

#include "target/offer.h"

/* Returns PYTHONPATH=... for the command, to be freed, or NULL if the file has no place. */
char *start_up_offer(struct offer *offer);
