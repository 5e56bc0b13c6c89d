# Builds build/ebprof. Tests and benchmarks are in tests/tests.mk, linters in tests/lint.mk.

BUILD   ?= build
CLANG   ?= clang
BPFTOOL ?= $(or $(shell command -v bpftool),/usr/sbin/bpftool)
CFLAGS  ?= -O2 -g
VENV    ?= /var/cache/ebprof/venv

# One spelling for the folder, or the recorded header dependencies would not match their objects.
override BUILD := $(patsubst $(CURDIR)/%,%,$(BUILD))

MAKEFLAGS += --no-print-directory

# Root in a user's checkout: do the work in a second make, then give the results to that user.
ifeq ($(shell [ "$$(id -u)" = 0 ] && [ ! -O . ] && echo borrowed)$(GIVING_BACK),borrowed)

.PHONY: as-root $(MAKECMDGOALS)
$(or $(MAKECMDGOALS),all): as-root
	@:
as-root:
	@GIVING_BACK=1 scripts/give-back $(BUILD) $(MAKE) $(MAKECMDGOALS)

else

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes \
	    -Wno-unused-parameter -Wno-missing-field-initializers $(if $(WERROR),-Werror)
INCLUDES := -I. -Iuser -Isdk/include -isystem $(BUILD)/skeletons -isystem $(BUILD)/messages
C_FLAGS  := -std=gnu11 -D_GNU_SOURCE -pthread $(WARNINGS) $(INCLUDES) \
	    -DEMBEDDED_FOLDER='"$(BUILD)/embedded"'
LIBS     := -lbpf -ldw -lelf -lZydis -lpfm -ltraceevent -liberty -lmnl -lxxhash -lyajl -lncursesw \
	    -lnghttp2 -lprotobuf-c -lssl -lcrypto -llzma -lz -lm -pthread

BPF_FLAGS = -target bpf -mcpu=v3 -std=gnu11 -O2 -g -Wall $(if $(WERROR),-Werror) \
	    -D__TARGET_ARCH_x86 -I. -Isdk/include -idirafter /usr/include/$(shell $(CC) -print-multiarch)

SOURCES     := $(sort $(shell find user gpu exporters -name '*.c' -not -path '*/inside/*'))
ASSEMBLED   := $(patsubst %.S,$(BUILD)/%.o,$(wildcard user/*/*.S))
MESSAGES    := $(patsubst user/rpc/%.proto,$(BUILD)/messages/%.pb-c.o,$(wildcard user/rpc/*.proto))
OBJECTS     := $(SOURCES:%.c=$(BUILD)/%.o) $(ASSEMBLED) $(MESSAGES)
AGENT_SOURCES := $(sort $(shell find agent -name '*.c'))
BPF_SOURCES := $(wildcard bpf/*.bpf.c)
SKELETONS   := $(BPF_SOURCES:bpf/%.bpf.c=$(BUILD)/skeletons/%.skel.h)
GENERATED   := $(SKELETONS) $(MESSAGES:.o=.h)

PACKAGES      = CC='$(CC)' CFLAGS='$(CFLAGS)' CLANG='$(CLANG)' BPFTOOL='$(BPFTOOL)' scripts/packages
PARALLEL_MAKE = $(MAKE) $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all check-packages need-root demo clean

all: $(BUILD)/ebprof $(BUILD)/examples/plugins/pressure.so

check-packages:
	@$(PACKAGES) check build

$(BUILD)/ebprof: $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

# -MD, not -MMD: the skeletons count as system headers, which keeps their warnings out.
$(BUILD)/%.o: %.c | check-packages $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

$(BUILD)/%.o: %.S | check-packages
	@mkdir -p $(@D)
	$(CC) $(INCLUDES) -MD -MP -c -o $@ $<

$(BUILD)/messages/%.pb-c.c $(BUILD)/messages/%.pb-c.h: user/rpc/%.proto | check-packages
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(BUILD)/messages/%.o: $(BUILD)/messages/%.c
	$(CC) $(CFLAGS) -c -o $@ $<

# A library for targets, which ebprof embeds with base/embed.h. It is not linked with libc, so that
# it asks for no symbol version and loads beside an older glibc. The user's flags could undo that.
INSIDE_FLAGS := -O2 -fPIC -fvisibility=hidden -fcf-protection -U_FORTIFY_SOURCE
LINK_INSIDE   = $(CC) -shared -nostdlib -Wl,-z,now,-z,nodelete,-z,noexecstack,--no-as-needed \
		-o $@ $^ -l:libdl.so.2 -l:libpthread.so.0 -lgcc

$(BUILD)/inside/%.o: %.c | check-packages
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) $(INSIDE_FLAGS) -MD -MP -c -o $@ $<

$(BUILD)/embedded/agent.so: $(AGENT_SOURCES:%.c=$(BUILD)/inside/%.o)
	@mkdir -p $(@D)
	$(LINK_INSIDE) -Wl,--wrap=dlopen,--wrap=dlclose,--wrap=dl_iterate_phdr,--wrap=__cxa_atexit

$(BUILD)/user/record/agent_link.o $(BUILD)/sanitized/user/record/agent_link.o: $(BUILD)/embedded/agent.so

# It needs no library, so a static program fails to load it instead of loading a second libc.
$(BUILD)/embedded/nvtx.so: $(patsubst %.c,$(BUILD)/inside/%.o,$(wildcard gpu/nvtx/inside/*.c))
	@mkdir -p $(@D)
	$(filter-out -l:%,$(LINK_INSIDE))

$(BUILD)/gpu/nvtx/nvtx.o $(BUILD)/sanitized/gpu/nvtx/nvtx.o: $(BUILD)/embedded/nvtx.so

$(BUILD)/embedded/sitecustomize.py: user/sources/python_calls/sitecustomize.py
	install -D -m 644 $< $@

$(addsuffix /user/sources/python_calls/start_up.o,$(BUILD) $(BUILD)/sanitized): $(BUILD)/embedded/sitecustomize.py

$(BUILD)/embedded/report.html: scripts/html-page $(wildcard user/analysis/html/page/*)
	@mkdir -p $(@D)
	scripts/html-page user/analysis/html/page > $@

$(addsuffix /user/analysis/html/html.o,$(BUILD) $(BUILD)/sanitized): $(BUILD)/embedded/report.html

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c | check-packages
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -MD -MP -c -o $@ $<

# Linking drops the DWARF, which would otherwise be embedded in ebprof.
# clang-tidy cannot see that libbpf frees a skeleton, and would report a leak in each.
$(BUILD)/skeletons/%.skel.h: $(BUILD)/bpf/%.bpf.o Makefile
	@mkdir -p $(@D)
	$(BPFTOOL) gen object $(<:.bpf.o=.linked.o) $<
	$(BPFTOOL) gen skeleton $(<:.bpf.o=.linked.o) name $*_bpf > $@
	@sed -i -e '1i /* NOLINTBEGIN */' -e '$$a /* NOLINTEND */' $@

$(BUILD)/examples/%: $(BUILD)/examples/%.o
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -lm -pthread

# ebprof refuses a plugin that others can change, whatever the umask was.
$(BUILD)/examples/plugins/%.so: examples/plugins/%.c sdk/include/ebprof/plugin.h | check-packages
	@mkdir -p $(@D)
	$(CC) $(WARNINGS) -Isdk/include $(CFLAGS) $(LDFLAGS) -shared -fPIC -o $@ $<
	@chmod go-w $@ $(@D)

need-root:
	@[ "$$(id -u)" = 0 ] || { echo "this loads BPF programs: run it with sudo" >&2; exit 1; }

demo: need-root
	@$(PACKAGES) install build
	@echo "building ebprof and the example"
	@$(PARALLEL_MAKE) --silent all $(BUILD)/examples/train
	@scripts/demo $(BUILD)

clean:
	rm -rf $(BUILD)

include tests/tests.mk tests/lint.mk

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)

endif
