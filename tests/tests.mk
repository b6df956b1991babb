# The targets that check and measure. The top Makefile includes this.
SUPPORT := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/support/*.c))
UNITS := $(patsubst tests/%.c,$(BUILD)/%,$(filter-out $(if $(LEFT_OUT),%/drawing.c %/ticks.c),$(wildcard tests/unit/*.c)))
# `make check TESTS=tests/pipelines/cli.bats` runs only those named, and WITHOUT=... leaves some out.
TESTS = $(sort $(filter-out tests/wine/% tests/stress/yama.bats,$(wildcard tests/*/*.bats))) $(UNITS)

.PHONY: test-programs check check-tests check-graphics check-wine stress accuracy accuracy-real accuracy-scripts accuracy-why bench lint format

test-programs: all $(SUPPORT) $(UNITS)

$(UNITS): PS_LDLIBS += -lcmocka
$(SUPPORT) $(UNITS): $(BUILD)/%: $(BUILD)/obj/tests/%.o $(BUILD)/libprofstream.a
	@mkdir -p $(@D)
	$(LINK)

check: test-programs
	@$(WITH_TOOLS) tests/run $(filter-out $(WITHOUT),$(TESTS))

# Every arrangement of Wine 8 and 10. The first run fetches them from Debian.
check-wine: all
	@tests/wine/fetch bookworm '$(BUILD)/wines/8'
	@tests/wine/fetch trixie '$(BUILD)/wines/10'
	@$(WITH_TOOLS) NO_SKIP=1 tests/run tests/wine/matrix.bats

# `make check-tests ONLY='ps-fold ps-tick'` looks for tests of those tools that cannot fail.
check-tests: test-programs
	@$(WITH_TOOLS) TESTS='$(filter %.bats,$(filter-out $(WITHOUT),$(TESTS)))' \
		tests/swap $(or $(ONLY),$(TOOLS) ps-record.exe)

# Real present calls, on a virtual screen. The test's first lines name the packages that it needs.
check-graphics: all
	@$(WITH_TOOLS) NO_SKIP=1 tests/run tests/record/graphics/present.bats

# Every hostile program in every mode. `make stress MODES='dump last' STRESS_SECONDS=5` chooses; `make check` has
# the short form.
stress: test-programs
	@$(WITH_TOOLS) STRESS=full bats tests/stress/native.bats tests/stress/yama.bats
	@set -e; for bits in 32 64; do $(WITH_TOOLS) STRESS=full BITS=$$bits bats tests/stress/wine.bats; done
	@$(WITH_TOOLS) STRESS=full bats tests/record/harm.bats tests/record/harm-wine.bats

accuracy: all
	@$(WITH_TOOLS) tests/stacks/accuracy/run

# `make accuracy-real ONLY=msvc-x86` scores one program. It needs micromamba and Wine, and takes minutes.
accuracy-real: all
	@$(WITH_TOOLS) tests/stacks/accuracy/real $(ONLY)

# `make accuracy-scripts ONLY=love` scores one runtime. It needs love, mono and mcs, and takes minutes.
accuracy-scripts: all
	@$(WITH_TOOLS) tests/stacks/accuracy/scripts/run $(ONLY)

# `make accuracy-describe ONLY=openttd` scores one program. It also needs the games and Debian's sources.
accuracy-describe: all
	@$(WITH_TOOLS) tests/describe/accuracy $(ONLY)

# `make accuracy-why ONLY=native` (or wine, or steady) runs one part. It takes minutes, and wants a quiet machine.
accuracy-why: all
	@$(WITH_TOOLS) tests/why/run $(ONLY)

# `make bench ONLY=stages` runs one section; BASELINE names the original analyser.
bench: all $(SUPPORT)
	@set -e; set -- $(sort $(wildcard tests/bench/[0-9][0-9]-$(or $(ONLY),*))); \
		[ $$# -gt 0 ] || { echo 'no section $(ONLY) in tests/bench' >&2; exit 2; }; \
		for section; do $(WITH_TOOLS) $$section; done

lint: | $(AFTER_DEPS)
	@tests/lint check $(PS_CPPFLAGS) $(CPPFLAGS) $(PS_CFLAGS)

format:
	@tests/lint format

# One build with clang serves both the tests under ASan and UBSan and the fuzzers.
SANITIZED := $(BUILD)/sanitized
SANITIZE_CFLAGS := -O1 -gline-tables-only -fno-omit-frame-pointer \
	-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all $(SANITIZE_EXTRA)
MAKE_SANITIZED = $(MAKE) --no-print-directory BUILD='$(SANITIZED)' CC=clang CFLAGS='$(SANITIZE_CFLAGS)'
# These spend their time in programs that have no sanitizer: the viewers, a fresh build, Wine and scripts.
UNSANITIZED_TESTS := $(patsubst %,tests/%.bats,tools/ps-export-viewers pipelines/install pipelines/harness \
	record/windows record/harm-wine record/splits record/dump stacks/score stress/native stress/wine)

.PHONY: sanitized-programs check-sanitized

sanitized-programs:
	@+$(MAKE_SANITIZED) test-programs fuzzers

# Reports go to files, where no test can mistake one for a failure that it expected.
check-sanitized:
	@+reports=$$(mktemp -d); trap 'rm -rf "$$reports"' EXIT; \
		export ASAN_OPTIONS=log_path=$$reports/report:exitcode=99:quarantine_size_mb=16:malloc_context_size=8 \
			TEST_WINEPREFIX='$(abspath $(BUILD))/wine'; \
		export UBSAN_OPTIONS=$$ASAN_OPTIONS:print_stacktrace=1; \
		$(MAKE_SANITIZED) WITHOUT='$(WITHOUT) $(UNSANITIZED_TESTS)' check; status=$$?; \
		for report in "$$reports"/*; do [ ! -e "$$report" ] || { head -n 40 "$$report"; status=1; }; done; \
		exit $$status

.PHONY: check-threads

# ThreadSanitizer needs a build of its own. It cannot start where addresses are too widely randomised.
check-threads:
	@+TSAN_OPTIONS=halt_on_error=1 setarch -R $(MAKE) --no-print-directory BUILD='$(BUILD)/threads' CC=clang \
		CFLAGS='-O1 -gline-tables-only -fsanitize=thread' TESTS=tests/pipelines/jobs.bats check

# `make fuzz ONLY='capture list-*' FUZZ_SECONDS=60` runs some targets for so long each; tests/fuzz/run has more.
FUZZ_SECONDS ?= 300
FUZZ_COMMON := $(wildcard tests/fuzz/common*.c)
FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/targets/%,$(filter-out $(FUZZ_COMMON),$(wildcard tests/fuzz/*.c)))

.PHONY: fuzz fuzzers

fuzz: all $(SUPPORT)
	@+$(MAKE_SANITIZED) fuzzers
	@set -ef; export $(WITH_TOOLS); BUILD='$(abspath $(SANITIZED))'; \
		tests/fuzz/seed "$$BUILD"; tests/fuzz/run $(FUZZ_SECONDS) $(ONLY)

fuzzers: $(FUZZERS)

$(FUZZERS): PS_LDLIBS += -fsanitize=fuzzer -Wl,--wrap=calloc,--wrap=realloc,--wrap=free
$(BUILD)/targets/pdb: PS_LDLIBS += -Wl,--wrap=ps_process_run
$(FUZZERS): $(BUILD)/targets/%: $(BUILD)/obj/tests/fuzz/%.o $(FUZZ_COMMON:%.c=$(BUILD)/obj/%.o) \
		$(BUILD)/libprofstream.a
	@mkdir -p $(@D)
	$(LINK)
