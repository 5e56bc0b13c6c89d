/* The releases of CPython 3 that the agent knows. */
#pragma once

#define PYTHON_OLDEST_MINOR 10
#define PYTHON_NEWEST_MINOR 14
