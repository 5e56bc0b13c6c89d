/* Has a command's Pythons wait for the agent, through a module that they import as they start. */
#pragma once

#include "target/offer.h"

/* Returns PYTHONPATH=... for the command, to be freed, or NULL if there is no place for the file.
 */
char *start_up_offer(struct offer *offer);
