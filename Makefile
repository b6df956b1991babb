# profstream. README.md lists the targets.
VERSION := 0.1.0
BUILD ?= build

CFLAGS ?= -O2 -g
PS_CPPFLAGS := -Iinclude -D_XOPEN_SOURCE=700 -D_FILE_OFFSET_BITS=64 -DPS_VERSION='"$(VERSION)"'
PS_CFLAGS := -std=c11 -Wall -Wextra
# With --as-needed and archives, each tool links only the libraries that it uses.
PS_LDLIBS := -Wl,--as-needed -lcjson -lcrypto -lZydis -lelf -lz -lm -pthread

TOOLS := $(notdir $(basename $(wildcard cmd/ps-*.c)))
PROGRAMS := $(TOOLS:%=$(BUILD)/bin/%)
LIB_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard lib/*/*.c))
CLI_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard cmd/cli*.c))

SUPPORT := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/support/*.c))
UNITS := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/unit/*.c))

.PHONY: all test-programs clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(PROGRAMS)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(PS_CPPFLAGS) $(CPPFLAGS) $(PS_CFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/libprofstream.a: $(LIB_OBJECTS)
$(BUILD)/libcli.a: $(CLI_OBJECTS)
$(BUILD)/%.a:
	@rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/bin/%: $(BUILD)/obj/cmd/%.o $(BUILD)/libcli.a $(BUILD)/libprofstream.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(PS_LDLIBS) $(LDLIBS)

test-programs: $(PROGRAMS) $(SUPPORT) $(UNITS)

$(UNITS): PS_LDLIBS += -lcmocka
$(SUPPORT) $(UNITS): $(BUILD)/%: $(BUILD)/obj/tests/%.o $(BUILD)/libprofstream.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(PS_LDLIBS) $(LDLIBS)

clean:
	rm -rf $(BUILD)

-include $(wildcard $(BUILD)/obj/*/*.d $(BUILD)/obj/*/*/*.d)
