#include "sources/python/interpreter.h"

#include <stdio.h>
#include <string.h>

#include "target/symbols.h"

struct exports {
	uint64_t runtime, code_type, type_type, version, new_ref, shared_ref, debug;
	uint64_t loop, loop_size;
};

static void note_export(void *context, const char *name, const GElf_Sym *entry)
{
	struct exports *exports = context;
	const struct {
		const char *name;
		uint64_t *address;
	} wanted[] = {
		{ "_PyRuntime", &exports->runtime },
		{ "PyCode_Type", &exports->code_type },
		{ "PyType_Type", &exports->type_type },
		{ "Py_Version", &exports->version }, /* from 3.11 */
		{ "Py_NewRef", &exports->new_ref },  /* from 3.10 */
		{ "_Py_DecRefShared", &exports->shared_ref },
		{ "_Py_NegativeRefcount", &exports->debug },
	};

	if (entry->st_shndx == SHN_UNDEF || strncmp(name + (*name == '_'), "Py", 2) != 0)
		return;
	if (strcmp(name, "_PyEval_EvalFrameDefault") == 0) {
		exports->loop = entry->st_value;
		exports->loop_size = entry->st_size;
	}
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
		if (strcmp(name, wanted[i].name) == 0)
			*wanted[i].address = entry->st_value;
}

bool python_interpreter_find(const struct mapped_file *file, struct python_interpreter *found)
{
	struct exports exports = { 0 };
	uint8_t version[4] = { 0 }; /* level, patch, minor, major */

	if (elf_file_find_export(file->elf, "PyEval_EvalCode"))
		symbols_visit(file->elf, SHT_DYNSYM, note_export, &exports);
	if (!exports.code_type)
		return false;
	*found = (struct python_interpreter){ .version = "before 3.10",
					      .free_threaded = exports.shared_ref != 0,
					      .debug = exports.debug != 0,
					      .runtime = exports.runtime,
					      .code_type = exports.code_type,
					      .type_type = exports.type_type,
					      .loop = exports.loop,
					      .loop_size = exports.loop_size };
	if (exports.version) {
		elf_file_read(file->elf, exports.version, version, sizeof(version));
		found->major = version[3];
		found->minor = version[2];
		snprintf(found->version, sizeof(found->version), "%u.%u.%u", version[3], version[2],
			 version[1]);
	} else if (exports.new_ref) {
		found->major = 3;
		found->minor = 10;
		strcpy(found->version, "3.10");
	}
	return true;
}
