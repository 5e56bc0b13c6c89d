/* Runs a model through ONNX Runtime's C API: `run N`. Its arguments are the library and the model.
 */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define API_VERSION 17
#define LOG_ERRORS 3
#define FLOAT_TENSOR 1

/* Places in OrtApi, which only ever grows at its end. */
enum {
	CREATE_ENV = 3,
	CREATE_SESSION = 7,
	RUN = 9,
	CREATE_SESSION_OPTIONS = 10,
	SET_INTRA_OP_NUM_THREADS = 24,
	CREATE_TENSOR_WITH_DATA = 49,
	CREATE_CPU_MEMORY_INFO = 69,
	RELEASE_VALUE = 96,
};

/* They take only integers and pointers, which a variadic call passes in the same way. */
typedef void *api_function(void *first, ...);

struct api_base {
	api_function **(*get_api)(uint32_t version);
};

#define CALL(function, first, ...)                                   \
	do {                                                         \
		if (api[function]((void *)(first), ##__VA_ARGS__)) { \
			fprintf(stderr, #function " failed\n");      \
			exit(1);                                     \
		}                                                    \
	} while (0)

int main(int argc, char **argv)
{
	static float x[2][512];
	const int64_t shape[] = { 2, 512 };
	const char *input_name = "x", *output_name = "y";
	struct api_base *(*get_base)(void) = dlsym(dlopen(argv[1], RTLD_NOW), "OrtGetApiBase");
	api_function **api = get_base()->get_api(API_VERSION);
	void *env, *options, *session, *memory, *input;
	char line[64];

	CALL(CREATE_ENV, LOG_ERRORS, "test", &env);
	CALL(CREATE_SESSION_OPTIONS, &options);
	CALL(SET_INTRA_OP_NUM_THREADS, options, 1);
	CALL(CREATE_SESSION, env, argv[2], options, &session);
	CALL(CREATE_CPU_MEMORY_INFO, 0, 0, &memory);
	CALL(CREATE_TENSOR_WITH_DATA, memory, x, sizeof(x), shape, 2UL, FLOAT_TENSOR, &input);
	setlinebuf(stdout);
	puts("ready");
	while (fgets(line, sizeof(line), stdin)) {
		for (long runs = strtol(line + sizeof("run"), NULL, 10); runs > 0; runs--) {
			void *output = NULL;

			CALL(RUN, session, NULL, &input_name, &input, 1UL, &output_name, 1UL,
			     &output);
			api[RELEASE_VALUE](output);
		}
		puts("done");
	}
	return 0;
}
