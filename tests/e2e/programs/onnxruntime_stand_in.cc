/*
 * Has the shape of ONNX Runtime's executor, for what no real release can be made to do: let an
 * exception through it, or move its fields (-DMOVED). Commands: `run`, `throw`, and `evict`,
 * which runs with the kernel's definition in a page that is not mapped in.
 */
#include <iostream>
#include <stdexcept>
#include <string>
#include <sys/mman.h>

namespace onnxruntime
{

struct Node {
	size_t index;
#ifdef MOVED
	std::string note = "not its name";
#endif
	std::string name, type;
};

struct KernelDef {
	std::string type;
	int versions[2];
	std::string domain, provider;
};

struct KernelInfo {
	void *helper;
	Node *node;
	KernelDef *definition;
};

struct Kernel {
	void *vtable;
	KernelInfo *info;
};

struct SessionState {
	char other[0xe0];
	Kernel **kernels;
};

struct Context {
	SessionState *state;
	bool throws;
};

struct Status {
	std::string text;
};

struct Step {
	virtual ~Step() = default;
	virtual Status Execute(Context &context) = 0;
	size_t index = 1;
};

struct LaunchKernelStep : Step {
	[[gnu::noinline]] Status Execute(Context &context) override
	{
		if (context.throws)
			throw std::runtime_error("thrown");
		return { context.state->kernels[index]->info->node->name };
	}
};

[[gnu::noinline]] Status Run(Step &step, Context &context)
{
	Status status = step.Execute(context);

	std::cout << "model_run";
	return status;
}

} // namespace onnxruntime

int main()
{
	using namespace onnxruntime;
	Node node = { .index = 1, .name = "fc", .type = "MatMul" };
	void *page = mmap(nullptr, sizeof(KernelDef), PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	KernelInfo info = { nullptr, &node,
			    new (page) KernelDef{ "MatMul", {}, "", "CPUExecutionProvider" } };
	Kernel kernel = { nullptr, &info }, *kernels[] = { nullptr, &kernel };
	SessionState state = { {}, kernels };
	LaunchKernelStep step;

	std::cout << "ready" << std::endl;
	for (std::string line; std::getline(std::cin, line); std::cout << std::endl) {
		Context context = { &state, line == "throw" };

		if (line == "evict" && madvise(page, sizeof(KernelDef), MADV_DONTNEED))
			return 1;
		try {
			Run(step, context);
		} catch (const std::exception &error) {
			std::cout << error.what();
		}
	}
}
