/*
 * A stand-in for a library with TraceMe, for versions that do not exist. With -DREORDERED, its
 * events have another layout under the same symbols. With -DHOST, this is a program that uses it.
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
#include <vector>

int obey(const std::string &command);

#ifdef HOST

int main()
{
	std::cout << "ready" << std::endl;
	for (std::string line; std::getline(std::cin, line);)
		std::cout << obey(line) << std::endl;
}

#else

namespace tensorflow
{
class ProfileOptions;
}

namespace tsl::profiler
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

void RegisterProfilerFactory(Factory)
{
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
};

static std::mutex lock;
static std::vector<TraceMeRecorder::ThreadEvents> queued;

[[gnu::noipa]] void TraceMeRecorder::Record(Event &&event)
{
	std::lock_guard guard(lock);
	size_t tid = std::hash<std::thread::id>()(std::this_thread::get_id());
	static thread_local bool has_queue;

	if (queued.empty() || !has_queue)
		queued.push_back({ tid, "", {} });
	has_queue = true;
	queued.back().events.push_back(std::move(event));
}

void TraceMeRecorder::Clear()
{
	Consume();
}

std::vector<TraceMeRecorder::ThreadEvents> TraceMeRecorder::Consume()
{
	std::lock_guard guard(lock);

	return std::move(queued);
}

} // namespace tsl::profiler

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

/* "open" is another profiler's start. Any other text is an event. It returns the gate. */
int obey(const std::string &command)
{
	if (command == "open")
		internal::g_trace_level = 1;
	else
		std::thread(emit, command).join();
	return internal::g_trace_level;
}

#endif
