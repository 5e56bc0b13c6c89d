/* The least that a plugin needs, in C++. */
#include <ebprof/plugin.h>

namespace
{

int open(const ebprof_plugin_host *host, const char *args, void **)
{
	host->remark(host, EBPROF_PLUGIN_NOTE, args);
	return EBPROF_PLUGIN_OK;
}

} // namespace

EBPROF_PLUGIN("minimal", open, nullptr, nullptr, nullptr, nullptr);
