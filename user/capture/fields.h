/* Fields as a capture holds them: the key, NUL, the type's byte, then 8 bytes or text and NUL. */
#pragma once

#include "base/field.h"
#include "base/vec.h"

typedef VEC(struct field) field_list;

void fields_pack(byte_list *bytes, struct fields fields);
/* Adds them to `fields`, with their texts still in `bytes`. False if they are malformed. */
bool fields_unpack(const char *bytes, size_t size, field_list *fields);
/* NULL if none has this key. */
struct field *fields_find(const field_list *fields, const char *key);
