# Formatters and linters. Included by the top-level Makefile.

# `make lint FILES='a.c b.py'` and `make format FILES=...` take only those.
FOLDERS := $(wildcard .ci agent bpf examples exporters gpu scripts sdk tests user vmlinux)
FILES   ?= $(sort $(shell find $(FOLDERS) -type f) $(wildcard setup.py))

C_FILES      = $(filter %.c %.cc %.cpp %.cu %.h %.hpp,$(FILES))
C_UNITS      = $(filter-out %.cu %.h %.hpp,$(C_FILES))
PYTHON_FILES = $(filter %.py %.pyi,$(FILES))
PAGE_FILES   = $(filter %.js %.css,$(FILES))
TYPED_FILES  = $(filter-out tests/% examples/% setup.py,$(PYTHON_FILES))
SHELL_FILES  = $(shell grep -slIE '^.!/(usr/)?bin/(env |busybox )?(ba)?sh$$' /dev/null $(FILES))

# Target programs export functions only for ebprof to find, so they need no prototypes.
PROGRAM_FLAGS := -pthread -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers \
		 -Isdk/include -Itests/e2e/programs

lint/%:                    LINT_FLAGS = $(C_FLAGS)
lint/bpf/%:                LINT_FLAGS = $(BPF_FLAGS)
lint/tests/e2e/programs/%: LINT_FLAGS = $(PROGRAM_FLAGS) $(if $(filter %.cpp,$<),-std=c++17)
lint/tests/e2e/programs/inject/driver.c lint/tests/e2e/programs/rpc_server.c: LINT_FLAGS = $(C_FLAGS)
lint/tests/e2e/programs/python_%: LINT_FLAGS = $(PROGRAM_FLAGS) -I. -Iuser -isystem /usr/include/python3.11
lint/tests/e2e/programs/mpi_%: LINT_FLAGS = $(PROGRAM_FLAGS) \
					    -isystem /usr/lib/x86_64-linux-gnu/openmpi/include
lint/sdk/python/%:         LINT_FLAGS = $(WARNINGS) -Isdk/include -isystem /usr/include/python3.11
lint/tests/bench/%:        LINT_FLAGS = $(PROGRAM_FLAGS)
lint/tests/bench/decode.c: LINT_FLAGS = $(C_FLAGS)
lint/tests/gpu/%:          LINT_FLAGS = $(PROGRAM_FLAGS) -D_GNU_SOURCE -Itests/gpu/stand_ins \
					-isystem $(EBPROF_CUDA)/13.0/include
lint/tests/gpu/programs/nvtx_writes.c: LINT_FLAGS = $(C_FLAGS)
lint/tests/gpu/programs/agent_buffer.c: LINT_FLAGS = $(PROGRAM_FLAGS) -D_GNU_SOURCE -I.
lint/%:                    LINT_CC = $(CC)
lint/bpf/%:                LINT_CC = $(CLANG)

BIOME = $(VENV)/bin/python tests/e2e/biome.py

.PHONY: lint lint-text lint-stubs format FORCE

lint: install-lint
	@$(PARALLEL_MAKE) --keep-going lint-text $(C_UNITS:%=lint/%) \
		$(if $(filter sdk/python/%,$(FILES)),lint-stubs)

lint-text:
	$(if $(C_FILES),@clang-format --dry-run --Werror $(C_FILES))
	$(if $(PYTHON_FILES),@$(VENV)/bin/ruff check --quiet $(PYTHON_FILES))
	$(if $(PYTHON_FILES),@$(VENV)/bin/ruff format --quiet --diff $(PYTHON_FILES))
	$(if $(TYPED_FILES),@$(VENV)/bin/mypy --strict --no-error-summary --cache-dir $(BUILD)/mypy $(TYPED_FILES))
	$(if $(PAGE_FILES),@$(BIOME) check --error-on-warnings $(PAGE_FILES))
	$(if $(SHELL_FILES),@shellcheck $(SHELL_FILES))

# Compares the stubs with the extension as it is installed. stubtest has no option for its cache.
lint-stubs:
	@site=$$($(TEST_ENV) $(VENV)/bin/python tests/e2e/python_package.py) && cd $$site/.. && \
		PYTHONPATH=$$site $(abspath $(VENV))/bin/stubtest --concise ebprof._native

# One file to a run: given several, clang-tidy 14 takes every va_list for uninitialized.
lint/%: % FORCE | $(GENERATED)
	@echo lint $<
	@$(LINT_CC) $(LINT_FLAGS) -O2 -Werror -S -o /dev/null $<
	@clang-tidy --quiet $< -- $(LINT_FLAGS) -fno-caret-diagnostics

format: install-lint
	$(if $(C_FILES),@clang-format -i $(C_FILES))
	$(if $(PYTHON_FILES),@$(VENV)/bin/ruff check --quiet --select I --fix $(PYTHON_FILES))
	$(if $(PYTHON_FILES),@$(VENV)/bin/ruff format --quiet $(PYTHON_FILES))
	$(if $(PAGE_FILES),@$(BIOME) check --write --linter-enabled=false $(PAGE_FILES))
