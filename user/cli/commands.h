/* The commands. Each takes its name in argv[0], and returns an exit status or a negative errno. */
#pragma once

#include "base/error.h"

/* What command_diff returns for one, and the exit status. */
#define EXIT_REGRESSION 3

int command_record(char **argv, struct error *error);
int command_report(char **argv, struct error *error);
int command_diff(char **argv, struct error *error);
int command_export(char **argv, struct error *error);
int command_top(char **argv, struct error *error);
int command_serve(char **argv, struct error *error);
int command_remote(char **argv, struct error *error);
int command_ls(char **argv, struct error *error);
int command_merge(char **argv, struct error *error);
int command_list(char **argv, struct error *error);
int command_doctor(char **argv, struct error *error);
