/* In a window of `top`: the threads that had steps before it. A row's key is a tid. */
#pragma once

#define TABLE_STEPPERS "earlier_steppers"
/* A capture's fact, once for each of them. */
#define FACT_STEPPER "earlier_stepper"
