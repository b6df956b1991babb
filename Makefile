# profstream. README.md lists the targets.
VERSION := 0.1.0
BUILD ?= build
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
MANDIR ?= $(PREFIX)/share/man
COMPLETIONDIR ?= $(PREFIX)/share/bash-completion/completions
SCRIPTDIR ?= $(PREFIX)/share/profstream
TARBALL ?= profstream-$(VERSION).tar.gz

CFLAGS ?= -O2 -g
PS_CPPFLAGS := -Iinclude -D_XOPEN_SOURCE=700 -D_FILE_OFFSET_BITS=64 -DPS_VERSION='"$(VERSION)"'
# CI builds with STRICT=1.
PS_CFLAGS := -std=c11 -Wall -Wextra $(if $(STRICT),-Wconversion -Werror)
# With --as-needed and archives, each tool links only the libraries that it uses.
PS_LDLIBS := -Wl,--as-needed -lcjson -lyajl -lunistring -lexpat -llz4 -lcrypto -lZydis -liberty -ldw -lelf -lz -lxcb-damage -lxcb-res -lxcb -lXau -lm -pthread
COMPILE = $(CC) $(PS_CPPFLAGS) $(CPPFLAGS) $(PS_CFLAGS) $(CFLAGS)
LINK = $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(PS_LDLIBS) $(LDLIBS)

# The recorder has back ends for Linux and, under `make windows`, for Windows. The rest needs only POSIX.
SYSTEM ?= $(shell uname -s)
LEFT_OUT := $(if $(filter Linux,$(SYSTEM)),,cmd/ps-record.c lib/record/%)

TOOLS := $(sort $(notdir $(basename $(filter-out $(LEFT_OUT),$(wildcard cmd/ps-*.c)))))
PROGRAMS := $(TOOLS:%=$(BUILD)/bin/%)
LIB_SOURCES := $(filter-out lib/record/windows/%,$(wildcard lib/*/*.c lib/*/*/*.c lib/*/*/*/*.c))
LIB_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(filter-out $(LEFT_OUT),$(LIB_SOURCES))))
CLI_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard cmd/cli/*.c)))
# Each page as it lies under MANDIR, such as man1/ps-decode.1.
PAGES := $(foreach page,$(notdir $(wildcard man/*.[1-9])),man$(subst .,,$(suffix $(page)))/$(page))
# The scripts for disassemblers, as they lie under cmd/ and SCRIPTDIR.
SCRIPTS := $(patsubst cmd/%,%,$(wildcard cmd/ghidra/*.java cmd/ida/*.py))

# Named beside other goals, deps comes first, even with -j.
AFTER_DEPS := $(filter deps,$(MAKECMDGOALS))
WITH_TOOLS = BUILD='$(abspath $(BUILD))' PATH='$(abspath $(BUILD))/bin:$(abspath $(BUILD))/support':"$$PATH"

.PHONY: all windows deps demo install uninstall dist clean FORCE
.SECONDARY:
.DELETE_ON_ERROR:

all: $(PROGRAMS) $(BUILD)/completion.bash

deps:
	@tests/deps

# A stamp is rewritten only when its text changes, so that what depends on that text is built again.
$(BUILD)/flags.stamp: STAMP := $(COMPILE) $(LDFLAGS) $(PS_LDLIBS) $(LDLIBS)
$(BUILD)/parts.stamp: STAMP := $(TOOLS) $(LIB_OBJECTS:$(BUILD)/%=%) $(CLI_OBJECTS:$(BUILD)/%=%)
$(BUILD)/flags.stamp $(BUILD)/parts.stamp: FORCE | $(AFTER_DEPS)
	@mkdir -p $(@D)
	@text='$(subst ','\'',$(STAMP))'; [ "$$text" = "$$(cat $@ 2>/dev/null)" ] || printf '%s\n' "$$text" >$@

$(BUILD)/obj/%.o: %.c $(BUILD)/flags.stamp
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c -o $@ $<

$(BUILD)/libprofstream.a: $(LIB_OBJECTS)
$(BUILD)/libcli.a: $(CLI_OBJECTS)
$(BUILD)/%.a: $(BUILD)/parts.stamp
	@rm -f $@
	$(AR) qcs $@ $(filter %.o,$^)

$(PROGRAMS): $(BUILD)/bin/%: $(BUILD)/obj/cmd/%.o $(BUILD)/libcli.a $(BUILD)/libprofstream.a
	@mkdir -p $(@D)
	$(LINK)

$(BUILD)/completion.bash: cmd/completion.bash $(BUILD)/parts.stamp
	{ cat $<; echo 'complete -o filenames -F _profstream $(TOOLS)'; } >$@

# The recorder for Windows: the core and what it uses, over the back end in lib/record/windows.
WINDOWS_CFLAGS ?= -O2
# xxHash is used as a header alone, which suits any system.
XXHASH_INCLUDE ?= /usr/include
WINDOWS_SOURCES := cmd/ps-record.c cmd/cli/options.c $(wildcard lib/record/windows/*.c) \
	$(wildcard lib/record/dump/*.c) $(patsubst %,lib/image/%.c,headers identity pe_headers) \
	$(wildcard lib/record/*.c) \
	$(patsubst %,lib/stream/%.c,modules note sample sink) \
	$(patsubst %,lib/base/%.c,alloc buffer digits error map text)
WINDOWS_HEADERS := $(wildcard cmd/cli/*.h include/profstream/*/*.h lib/image/*.h lib/record/*.h lib/record/*/*.h)

windows: $(BUILD)/bin/ps-record.exe $(BUILD)/bin/ps-record64.exe

# A 32-bit process can ask about another's addresses above 2 GiB only if it may have such addresses itself.
$(BUILD)/bin/ps-record.exe: WINDOWS_LDFLAGS := -Wl,--large-address-aware
$(BUILD)/bin/ps-record.exe: MINGW := i686-w64-mingw32
$(BUILD)/bin/ps-record64.exe: MINGW := x86_64-w64-mingw32
$(BUILD)/bin/ps-record.exe $(BUILD)/bin/ps-record64.exe: $(WINDOWS_SOURCES) $(WINDOWS_HEADERS) Makefile \
		lib/record/windows/manifest.rc
	@mkdir -p $(@D) $(BUILD)/obj
	$(MINGW)-windres lib/record/windows/manifest.rc $(BUILD)/obj/manifest-$(MINGW).o
	$(MINGW)-gcc $(PS_CPPFLAGS) $(PS_CFLAGS) $(WINDOWS_CFLAGS) $(WINDOWS_LDFLAGS) -municode -static -s -o $@ \
		-idirafter $(XXHASH_INCLUDE) $(WINDOWS_SOURCES) $(BUILD)/obj/manifest-$(MINGW).o -ladvapi32 -lbcrypt -lntdll

DEMO := ps-decode lantern.samples | ps-resolve --image lantern.exe --exports exports | ps-why
DEMO_PAGE = $(abspath $(BUILD))/lantern.html

# For the demo, the build does not show its commands.
ifneq ($(filter demo,$(MAKECMDGOALS)),)
.SILENT:
$(info Building the tools, if need be...)
endif

demo: all
	@printf '\n$$ cd examples/lantern\n$$ %s\n' '$(DEMO) --html $(DEMO_PAGE)'
	@cd examples/lantern && export $(WITH_TOOLS) && $(DEMO) --html '$(DEMO_PAGE)'
	@printf '\nThe same as a page, for a browser: %s\n' '$(DEMO_PAGE)'

install: all
	install -d '$(DESTDIR)$(BINDIR)' '$(DESTDIR)$(COMPLETIONDIR)'
	install -m 755 $(PROGRAMS) '$(DESTDIR)$(BINDIR)'
	install -m 644 $(BUILD)/completion.bash '$(DESTDIR)$(COMPLETIONDIR)/profstream'
	for tool in $(TOOLS); do ln -sf profstream '$(DESTDIR)$(COMPLETIONDIR)'/$$tool || exit; done
	for page in $(PAGES); do install -D -m 644 man/$${page#*/} '$(DESTDIR)$(MANDIR)'/$$page || exit; done
	for script in $(SCRIPTS); do install -D -m 644 cmd/$$script '$(DESTDIR)$(SCRIPTDIR)'/$$script || exit; done

uninstall:
	rm -f $(foreach script,$(SCRIPTS),'$(DESTDIR)$(SCRIPTDIR)/$(script)')
	rm -f $(foreach tool,$(TOOLS),'$(DESTDIR)$(BINDIR)/$(tool)')
	rm -f $(foreach name,profstream $(TOOLS),'$(DESTDIR)$(COMPLETIONDIR)/$(name)')
	rm -f $(foreach page,$(PAGES),'$(DESTDIR)$(MANDIR)/$(page)')

dist:
	tar -czf '$(TARBALL)' --sort=name --owner=0 --group=0 --numeric-owner --exclude=__pycache__ \
		--transform='s,^,profstream-$(VERSION)/,S' \
		$(wildcard README.md CHANGELOG.md .clang-* .shellcheckrc) Makefile cmd lib include tests examples man

clean:
	rm -rf $(BUILD)

include tests/tests.mk
-include $(wildcard $(BUILD)/obj/*/*.d $(BUILD)/obj/*/*/*.d $(BUILD)/obj/*/*/*/*.d $(BUILD)/obj/*/*/*/*/*.d)
