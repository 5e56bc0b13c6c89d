/* Copies of a program's names, kept for life. It takes no lock, so it is safe after fork. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Equal texts give one address. NULL for NULL, or when there is no more room. */
const char *texts_keep(const char *text);
const char *texts_keep_wide(const wchar_t *text);

void texts_name_category(const char *domain, uint32_t category, const char *kept_name);
/* NULL if it has no name. */
const char *texts_category(const char *domain, uint32_t category);
