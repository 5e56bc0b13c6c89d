/*
 * Has the shape of ONNX Runtime's executor, for what no real release can be made to do: let an
 * exception through it, or move its fields (-DMOVED). Commands: `run` and `throw`.
 */
#include <iostream>
#include <stdexcept>
#include <string>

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
	[[gnu::noipa]] Status Execute(Context &context) override
	{
		if (context.throws)
			throw std::runtime_error("thrown");
		return { context.state->kernels[index]->info->node->name };
	}
};

[[gnu::noipa]] Status Run(Step &step, Context &context)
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
	KernelDef definition = { "MatMul", {}, "", "CPUExecutionProvider" };
	KernelInfo info = { nullptr, &node, &definition };
	Kernel kernel = { nullptr, &info }, *kernels[] = { nullptr, &kernel };
	SessionState state = { {}, kernels };
	LaunchKernelStep step;

	std::cout << "ready" << std::endl;
	for (std::string line; std::getline(std::cin, line); std::cout << std::endl) {
		Context context = { &state, line == "throw" };

		try {
			Run(step, context);
		} catch (const std::exception &error) {
			std::cout << error.what();
		}
	}
}
