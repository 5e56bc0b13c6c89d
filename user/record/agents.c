#include "record/agents.h"

void recorder_use_agent(struct recorder *recorder, enum source_id source, pid_t pid,
			const void *settings, size_t size)
{
}
