// Just enough of RecordFunction, for versions that do not exist. Each line runs one operator.
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <memory>
#include <mutex>
#include <string_view>

namespace at
{
enum class RecordScope : uint8_t {
	FUNCTION
};
struct RecordFunction;

struct Pair {
	std::unique_ptr<int> (*start)(const RecordFunction &);
	void (*end)(const RecordFunction &, int *);
};

struct RecordFunctionCallback {
#ifdef MOVED_CALLBACK
	void *added;
#endif
	Pair pair;
	double probability;
	bool scopes[10], needs_inputs, needs_outputs, needs_ids;
};

struct StepCallbacks {
	Pair *pairs = first_pairs;
	uint32_t count = 0, capacity = 4;
	Pair first_pairs[4];
	uint64_t thread = 0;
	RecordScope scope;
	bool needs_inputs = false, needs_outputs = false, needs_ids = false;
};

struct RecordFunction {
	explicit RecordFunction(StepCallbacks &&callbacks);
	virtual ~RecordFunction();
	void before(const char *name, int64_t sequence);
#ifdef NAME_IS_VIEW
	std::string_view name() const;
#else
	const char *name() const;
#endif
	static uint64_t currentThreadId();

#ifdef MOVED_RECORD
	uint64_t added = 0;
#endif
	StepCallbacks step;
	const char *text = nullptr;
};

enum {
	LOCAL = 1,
	GLOBAL
};
static RecordFunctionCallback callbacks[3];
static std::mutex lock;

static uint64_t set(uint64_t handle, RecordFunctionCallback callback)
{
	std::lock_guard<std::mutex> held(lock);

	callbacks[handle] = callback;
	return handle;
}

uint64_t addThreadLocalCallback(RecordFunctionCallback callback)
{
	return set(LOCAL, callback);
}

uint64_t addGlobalCallback(RecordFunctionCallback callback)
{
	return set(GLOBAL, callback);
}

void removeCallback(uint64_t handle)
{
	set(handle, {});
}

StepCallbacks getStepCallbacks(RecordScope scope)
{
	std::lock_guard<std::mutex> held(lock);
	StepCallbacks step;

	step.scope = scope;
	for (const RecordFunctionCallback &callback : callbacks) {
		if (callback.pair.start) {
			step.pairs[step.count++] = callback.pair;
			step.needs_inputs |= callback.needs_inputs;
		}
	}
	return step;
}

RecordFunction::RecordFunction(StepCallbacks &&given) : step(given)
{
}

RecordFunction::~RecordFunction()
{
	for (uint32_t i = 0; i < step.count; i++)
		step.first_pairs[i].end(*this, nullptr);
}

void RecordFunction::before(const char *name, int64_t)
{
	text = name;
	for (uint32_t i = 0; i < step.count; i++)
		step.first_pairs[i].start(*this);
}

auto RecordFunction::name() const -> decltype(name())
{
	return text;
}

uint64_t RecordFunction::currentThreadId()
{
	return 1;
}
} // namespace at

int main()
{
	char line[256];

	setlinebuf(stdout);
	puts("ready");
	while (fgets(line, sizeof(line), stdin)) {
		line[strcspn(line, "\n")] = '\0';
		at::RecordFunction(at::getStepCallbacks(at::RecordScope::FUNCTION)).before(line, 0);
		printf("%u\n", at::getStepCallbacks(at::RecordScope::FUNCTION).count);
	}
}
