# Tests and benchmarks. Included by the top-level Makefile.

# Python would leave root's files in the checkout.
export PYTHONDONTWRITEBYTECODE := 1

export EBPROF_CUDA ?= /var/cache/ebprof/cuda

# ebprof acts for whoever called sudo; the tests decide for themselves when that is so.
TEST_ENV := env -u SUDO_UID -u SUDO_GID -u SUDO_USER EBPROF_BUILD=$(abspath $(BUILD))
PYTEST   := $(TEST_ENV) $(VENV)/bin/pytest

SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
UNIT_TESTS        := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
SANITIZED_OBJECTS := $(patsubst %.c,$(BUILD)/sanitized/%.o,$(filter-out user/cli/main.c,$(SOURCES)))

KERNELS ?= 6.1 6.12
# Only these files are named, because importing the others is slow in a guest.
GUEST_TESTS = $(shell grep -l 'mark\.guest' tests/e2e/test_*.py tests/gpu/test_*.py tests/vm/test_*.py)

INSTALLS := install-test install-lint install-vm install-bench

.PHONY: test test-all test-unit test-e2e test-slow test-stress test-frameworks test-verdicts \
	test-vm test-gpu gpu-bundle bench $(INSTALLS)

test: need-root install-test
	@$(PARALLEL_MAKE) all $(UNIT_TESTS)
	@$(MAKE) test-unit
	@$(MAKE) test-e2e

test-all: test
	@$(MAKE) test-slow
	@$(MAKE) test-stress
	@$(MAKE) test-frameworks
	@$(MAKE) test-verdicts
	@$(MAKE) test-vm

install-vm: install-test
$(INSTALLS): install-%:
	@$(PACKAGES) install build $*
	@scripts/venv $(VENV)
	@$(VENV)/bin/python tests/gpu/toolkits.py
	$(if $(filter lint,$*),@$(BIOME) --version >/dev/null)

$(BUILD)/sanitized/%.o: %.c | check-packages $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) $(SANITIZE) -MD -MP -c -o $@ $<

$(BUILD)/sanitized/libebprof.a: $(SANITIZED_OBJECTS) $(ASSEMBLED) $(MESSAGES)
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/tests/unit/%: $(BUILD)/sanitized/tests/unit/%.o $(BUILD)/sanitized/libebprof.a
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) -o $@ $^ $(LIBS) -lcmocka

test-unit: $(UNIT_TESTS)
	@set -e; for test in $^; do $$test; done

test-e2e: need-root all
	$(PYTEST) -m 'not slow' $(PYTEST_FLAGS)

test-slow: need-root all
	$(PYTEST) -m slow $(PYTEST_FLAGS)

test-stress: need-root install-test
	@$(PARALLEL_MAKE) all
	EBPROF_STRESS_ATTACHES=1000 $(PYTEST) -s tests/gpu/test_agent_stress.py $(PYTEST_FLAGS)

FRAMEWORKS ?= $(patsubst tests/frameworks/test_%.py,%,$(sort $(wildcard tests/frameworks/test_*.py)))

test-frameworks: need-root install-test
	@$(PARALLEL_MAKE) all
	$(PYTEST) $(FRAMEWORKS:%=tests/frameworks/test_%.py) $(PYTEST_FLAGS)

# Other load on the machine is a real bottleneck, so run these alone.
test-verdicts: need-root install-test
	@$(PARALLEL_MAKE) all
	$(PYTEST) tests/verdicts $(PYTEST_FLAGS)

# The run on the host compiles the target programs, which a guest would take minutes to do.
test-vm: need-root install-vm
	@$(PARALLEL_MAKE) all
	$(PYTEST) -q -m guest --deselect tests/vm $(GUEST_TESTS) $(PYTEST_FLAGS)
	set -e; for kernel in $(KERNELS); do \
		tests/vm/guest.py --keep $(BUILD) --keep $(VENV) $$kernel \
			$(PYTEST) -v -m guest $(GUEST_TESTS) $(PYTEST_FLAGS); \
	done

GPU_BUNDLE := $(BUILD)/gpu-bundle.pyz

gpu-bundle: install-test
	@$(PARALLEL_MAKE) all
	$(TEST_ENV) PYTHONPATH=tests/e2e $(VENV)/bin/python tests/gpu/bundle.py $(GPU_BUNDLE).part
	@mv $(GPU_BUNDLE).part $(GPU_BUNDLE)

# A GPU host may have no compiler, so a bundle is rebuilt only if the sources have changed since.
test-gpu:
	@python3 tests/gpu/staleness.py $(GPU_BUNDLE) || $(MAKE) gpu-bundle
	python3 $(GPU_BUNDLE) -o "$${OUT:-$(BUILD)/test-gpu}" $(CHECKS)

# Its flags are fixed, since the figures depend on them.
$(BUILD)/tests/bench/target: $(filter-out %/decode.c,$(wildcard tests/bench/*.[ch])) $(shell find sdk -name '*.h')
	@mkdir -p $(@D)
	$(CC) -O2 -fcf-protection -falign-loops=64 -pthread -Isdk/include -o $@ $(filter %.c,$^)

$(BUILD)/tests/bench/decode: $(BUILD)/tests/bench/decode.o $(filter-out %/cli/main.o,$(OBJECTS))
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

bench: need-root install-bench
	@$(PARALLEL_MAKE) --silent all $(BUILD)/tests/bench/target $(BUILD)/tests/bench/decode
	@$(TEST_ENV) PYTHONPATH=tests/e2e:tests/frameworks:tests/gpu EBPROF_TEST_PATIENCE=1800 \
		EBPROF_VENV=$(abspath $(VENV)) \
		/usr/bin/python3 tests/bench/bench.py $(BENCH_FLAGS)
