/* The servers, as the command line and host files name them. */
#pragma once

#include "remote/options.h"

/* Separated by commas or white space. One that is there already is not added again. */
int addresses_add(address_list *list, const char *text, struct error *error);
/* The first word of each line, as in MPI's host files. "-" is standard input. */
int addresses_add_file(address_list *list, const char *path, struct error *error);
/* JOB[,JOB] or JOB=SERVER, once the servers are all there. */
int addresses_add_jobs(struct remote_options *options, const char *text, struct error *error);
