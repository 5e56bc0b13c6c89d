/* Allocations. Device memory is only a range of addresses, and copies move nothing. */
#include <stdlib.h>
#include <sys/mman.h>

#include "driver.h"

static struct allocation {
	uintptr_t start;
	size_t size;
	enum sim_memory kind;
	uint32_t device;
	struct allocation *next;
} * allocations;

static CUresult allocate(uintptr_t *start, size_t size, enum sim_memory kind)
{
	void *pages = mmap(NULL, size, kind == SIM_DEVICE ? PROT_NONE : PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	struct allocation *added;

	if (pages == MAP_FAILED)
		return size ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;
	*start = (uintptr_t)pages;
	added = malloc(sizeof(*added));
	pthread_mutex_lock(&driver_lock);
	*added = (struct allocation){ *start, size, kind, current_context->device, allocations };
	allocations = added;
	pthread_mutex_unlock(&driver_lock);
	return CUDA_SUCCESS;
}

static CUresult release(uintptr_t start)
{
	struct allocation **link = &allocations, *found;

	pthread_mutex_lock(&driver_lock);
	while (*link && (*link)->start != start)
		link = &(*link)->next;
	found = *link;
	if (found)
		*link = found->next;
	pthread_mutex_unlock(&driver_lock);
	if (!found)
		return CUDA_ERROR_INVALID_VALUE;
	munmap((void *)start, found->size);
	free(found);
	return CUDA_SUCCESS;
}

enum sim_memory memory_kind(uintptr_t address, uint32_t *device)
{
	enum sim_memory kind = SIM_PAGEABLE;

	pthread_mutex_lock(&driver_lock);
	for (struct allocation *each = allocations; each; each = each->next)
		if (address - each->start < each->size) {
			kind = each->kind;
			*device = each->device;
		}
	pthread_mutex_unlock(&driver_lock);
	return kind;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
	ENTER(cuMemAlloc);
	return LEAVE(allocate((uintptr_t *)address, size, SIM_DEVICE));
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags)
{
	ENTER(cuMemAllocManaged);
	return LEAVE(allocate((uintptr_t *)address, size, SIM_MANAGED));
}

CUresult cuMemAllocHost(void **address, size_t size)
{
	ENTER(cuMemAllocHost);
	return LEAVE(allocate((uintptr_t *)address, size, SIM_PINNED));
}

CUresult cuMemFree(CUdeviceptr address)
{
	ENTER(cuMemFree);
	return LEAVE(release(address));
}

CUresult cuMemFreeHost(void *address)
{
	ENTER(cuMemFreeHost);
	return LEAVE(release((uintptr_t)address));
}
