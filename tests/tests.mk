# The targets that check and measure. The top Makefile includes this.
SUPPORT := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/support/*.c))
UNITS := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/unit/*.c))
# `make check TESTS=tests/pipelines/cli.bats` runs only those named, and WITHOUT=... leaves some out.
TESTS = $(sort $(wildcard tests/*/*.bats)) $(UNITS)

.PHONY: test-programs check accuracy bench lint format

test-programs: all $(SUPPORT) $(UNITS)

$(UNITS): PS_LDLIBS += -lcmocka
$(SUPPORT) $(UNITS): $(BUILD)/%: $(BUILD)/obj/tests/%.o $(BUILD)/libprofstream.a
	@mkdir -p $(@D)
	$(LINK)

check: test-programs
	@$(WITH_TOOLS) tests/run $(filter-out $(WITHOUT),$(TESTS))

accuracy: all
	@$(WITH_TOOLS) tests/stacks/accuracy/run

# `make bench ONLY=stages` runs one section; BASELINE names the original analyser.
bench: all $(SUPPORT)
	@set -e; set -- $(sort $(wildcard tests/bench/[0-9][0-9]-$(or $(ONLY),*))); \
		[ $$# -gt 0 ] || { echo 'no section $(ONLY) in tests/bench' >&2; exit 2; }; \
		for section; do $(WITH_TOOLS) $$section; done

lint: | $(AFTER_DEPS)
	@tests/lint check $(PS_CPPFLAGS) $(CPPFLAGS) $(PS_CFLAGS)

format:
	@tests/lint format

# `make fuzz ONLY='capture list-*' FUZZ_SECONDS=60` runs some targets for so long each; tests/fuzz/run has more.
FUZZ_SECONDS ?= 300
FUZZ_CFLAGS := -O1 -g -fno-omit-frame-pointer -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
FUZZ_COMMON := $(wildcard tests/fuzz/common*.c)
FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/targets/%,$(filter-out $(FUZZ_COMMON),$(wildcard tests/fuzz/*.c)))

.PHONY: fuzz fuzzers

fuzz: all $(SUPPORT)
	@$(MAKE) --no-print-directory BUILD='$(BUILD)/fuzz' CC=clang CFLAGS='$(FUZZ_CFLAGS)' fuzzers
	@set -ef; export $(WITH_TOOLS); BUILD=$$BUILD/fuzz; \
		tests/fuzz/seed "$$BUILD"; tests/fuzz/run $(FUZZ_SECONDS) $(ONLY)

fuzzers: $(FUZZERS)

$(FUZZERS): PS_LDLIBS += -fsanitize=fuzzer -Wl,--wrap=calloc,--wrap=realloc,--wrap=free
$(FUZZERS): $(BUILD)/targets/%: $(BUILD)/obj/tests/fuzz/%.o $(FUZZ_COMMON:%.c=$(BUILD)/obj/%.o) \
		$(BUILD)/libprofstream.a
	@mkdir -p $(@D)
	$(LINK)
