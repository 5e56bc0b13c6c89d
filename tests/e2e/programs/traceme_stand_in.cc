/*
 * A stand-in for a library with TraceMe, for versions that do not exist. With -DREORDERED, its
 * events have another layout under the same symbols. With -DSLOW, it takes long to initialize, and
 * has a thread by then. With -DHOST, this is a program that obeys its arguments, or else its input.
 */
#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <iostream>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

int obey(const std::string &command);

#ifdef HOST

int main(int count, char **arguments)
{
	for (int i = 1; i < count; i++)
		obey(arguments[i]);
	if (count > 1)
		return 0;
	std::cout << "ready" << std::endl;
	for (std::string line; std::getline(std::cin, line);) {
		if (line == "exec")
			execv(arguments[0], arguments);
		std::cout << obey(line) << std::endl;
	}
}

#else

namespace tensorflow
{
class ProfileOptions
{
};
} // namespace tensorflow

namespace tsl
{
namespace profiler
{

namespace internal
{
std::atomic<int> g_trace_level{ -1 };
}

namespace
{
[[gnu::used]] std::atomic<int> g_session_active;
}

struct ProfilerInterface {
	virtual ~ProfilerInterface() = default;
};

using Factory =
	std::function<std::unique_ptr<ProfilerInterface>(const tensorflow::ProfileOptions &)>;

static std::vector<Factory> *make_factories()
{
#ifdef SLOW
	std::thread(pause).detach();
	std::this_thread::sleep_for(std::chrono::milliseconds(1500));
#endif
	return new std::vector<Factory>;
}

static std::vector<Factory> *const factories = make_factories();

void RegisterProfilerFactory(Factory factory)
{
	factories->push_back(std::move(factory));
}

struct TraceMeRecorder {
	struct Event {
#ifdef REORDERED
		std::string name;
		int64_t level, start, end;
#else
		std::string name;
		int64_t start, end;
#endif
	};
	struct ThreadEvents {
		size_t tid;
		std::string name;
		std::deque<Event> events;
	};

	static void Record(Event &&event);
	static void Clear();
	static std::vector<ThreadEvents> Consume();
	static std::vector<ThreadEvents> Flush();
};

static std::mutex lock;
static std::vector<TraceMeRecorder::ThreadEvents> queued;

[[gnu::noinline]] void TraceMeRecorder::Record(Event &&event)
{
	std::lock_guard<std::mutex> guard(lock);
	size_t tid = std::hash<std::thread::id>()(std::this_thread::get_id());
	static thread_local bool has_queue;

	if (queued.empty() || !has_queue)
		queued.push_back({ tid, "", {} });
	has_queue = true;
	queued.back().events.push_back(std::move(event));
}

std::vector<TraceMeRecorder::ThreadEvents> TraceMeRecorder::Flush()
{
	return Consume();
}

void TraceMeRecorder::Clear()
{
	Consume();
}

std::vector<TraceMeRecorder::ThreadEvents> TraceMeRecorder::Consume()
{
	std::lock_guard<std::mutex> guard(lock);

	return std::move(queued);
}

} // namespace profiler
} // namespace tsl

using namespace tsl::profiler;

template class std::vector<TraceMeRecorder::ThreadEvents>;

static void emit(const std::string &name)
{
	TraceMeRecorder::Event event{};

	event.name = name;
	event.start = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch())
			      .count();
	event.end = event.start + 1000;
	if (internal::g_trace_level > 0)
		TraceMeRecorder::Record(std::move(event));
}

/* A session of the framework's own profiler, which lasts until a probe listens. */
static void profile()
{
	g_session_active = 1;
	for (const Factory &factory : *factories)
		factory({});
	do
		std::this_thread::sleep_for(std::chrono::milliseconds(300));
	while (*(volatile unsigned char *)&TraceMeRecorder::Record != 0xcc);
	g_session_active = 0;
}

/* "open" is another profiler's start. An unknown command is an event. It returns the gate. */
int obey(const std::string &command)
{
	if (command == "open")
		internal::g_trace_level = 1;
	else if (command == "profile")
		profile();
	else if (command == "await")
		while (internal::g_trace_level <= 0)
			std::this_thread::sleep_for(std::chrono::milliseconds(10));
	else
		std::thread(emit, command).join();
	return internal::g_trace_level;
}

#endif
