/* The skeleton of bpf/sleepers.bpf.c, after the types that it needs. */
#pragma once

#include "bpf/sleepers.h"
#include "bpf/sleepers_sighting.h"

#include "sleepers.skel.h"
