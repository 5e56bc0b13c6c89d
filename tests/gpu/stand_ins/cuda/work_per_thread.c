/* The _ptsz and _ptds twins. */
#define CUDA_API_PER_THREAD_DEFAULT_STREAM
#include "work.c" /* NOLINT(bugprone-suspicious-include): the same code under other names */
