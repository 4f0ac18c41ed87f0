# `make && make install` builds and installs the extension. The self-contained targets below
# first install what they lack, and leave the machine's own clusters alone.

PG_CONFIG ?= pg_config
export PG_CONFIG

top := $(dir $(lastword $(MAKEFILE_LIST)))
folders = backend $(patsubst $(top)%/,%,$(wildcard $(top)bgworker/*/)) store format
version := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(top)outbox.control)
releases := $(shell cd $(top)sql/update && ls from-*.sql | sed 's/^from-//; s/.sql$$//' | sort -V)

EXTENSION = outbox
MODULE_big = outbox
DATA_built = outbox--$(version).sql $(releases:%=outbox--%--$(version).sql)
DATA = $(releases:%=outbox--%.sql)
OBJS = outbox.o $(patsubst $(top)%.c,%.o,$(sort $(wildcard $(folders:%=$(top)%/*.c))))
PG_CPPFLAGS = -I$(top)
PG_CFLAGS = -std=gnu23 -Wno-declaration-after-statement -MMD -MP
SHLIB_LINK = -Wl,--version-script=$(top)exports.map -lrdkafka -lcurl
EXTRA_CLEAN = $(OBJS:.o=.d) test/output

REGRESS_OUTPUT = test/output
REGRESS = $(basename $(notdir $(sort $(wildcard $(top)test/sql/*.sql))))
REGRESS_OPTS = --inputdir=$(top)test --outputdir=$(REGRESS_OUTPUT) --encoding=UTF8 --no-locale \
	--load-extension=outbox
ISOLATION = $(basename $(notdir $(sort $(wildcard $(top)test/specs/*.spec))))
ISOLATION_OPTS = $(REGRESS_OPTS)

# Nothing here gains from JIT inlining, and bitcode would need clang.
override with_llvm := no

# These goals must work before PostgreSQL is installed, so they do without PGXS.
self_contained = demo saga test test-versions chaos soak sanitize fuzz bench lint dist deb
ifneq ($(filter-out $(self_contained),$(or $(MAKECMDGOALS),all)),)
PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(PGXS),)
$(error $(PG_CONFIG) not found: install PostgreSQL's server headers, or set PG_CONFIG)
endif
include $(PGXS)
-include $(OBJS:.o=.d)

# One set of definitions serves every script. A new installation must replace nothing that it finds.
sql = $(top)sql
definitions = $(sort $(wildcard $(sql)/definitions/*.sql))
outbox--$(version).sql: $(sql)/preamble.sql $(sql)/install/begin.sql $(sort $(wildcard $(sql)/install/[0-9]*.sql)) \
		$(definitions) $(sql)/install/end.sql
	sed 's/^CREATE OR REPLACE /CREATE /' $^ >$@

# Each release updates straight to this version, through its own changes and those of the later releases.
changes_since = $(patsubst %,$(sql)/update/from-%.sql,$(shell echo $(releases) | grep -ow '$(subst .,\.,$1).*'))
outbox--%--$(version).sql: $(sql)/preamble.sql $(wildcard $(sql)/update/*.sql) $(definitions)
	cat $< $(sql)/update/begin.sql $(call changes_since,$*) $(definitions) $(sql)/update/end.sql >$@

# Asked as the first file is compiled, and not before: `sudo make install` may have another gcc on its path.
c23_sample = 'constexpr int n = 0; [[nodiscard]] enum e : char { E } f(); void *p = nullptr;'
knows_c23 = $(shell echo $(c23_sample) | $(CC) -std=gnu23 -include stdckdint.h -fsyntax-only -xc - 2>/dev/null && echo yes)
require_c23 = $(if $(knows_c23),$(eval require_c23 =),$(error outbox is written in C23, which $(CC) \
	cannot compile: install GCC 16, or set CC))
$(OBJS): override CFLAGS += $(require_c23)

# A build outside the source tree starts without the folders.
$(OBJS): | object-folders
.PHONY: object-folders
object-folders:
	@mkdir -p $(folders)
endif

python = PYTHONPATH=test .tools/venv/bin/python
prepare = scripts/provision $1 && $(python) -m harness.install
# Tests mostly wait, so this gains even on two cores.
in_parallel = --numprocesses=3 --dist=loadfile

.PHONY: $(self_contained)
demo:
	@$(call prepare,demo)
	@BROKERS='$(BROKERS)' $(python) -m demo

saga:
	@$(call prepare,test)
	@$(python) -m examples.saga

test:
	@$(call prepare,test)
	@$(python) -m pytest $(or $(TESTS),$(in_parallel))

test-versions:
	@scripts/test-versions

chaos:
	@$(call prepare,test)
	@$(python) -m chaos $(CHAOS)

soak:
	@$(call prepare,test)
	@$(python) -m chaos.soak --minutes 20

sanitize:
	@$(call prepare,test)
	@scripts/sanitize $(or $(TESTS),$(in_parallel))

fuzz:
	@scripts/provision fuzz
	@scripts/fuzz $(FUZZ)

bench:
	@$(call prepare,bench)
	@$(python) -m bench $(BENCH)

lint:
	@scripts/provision lint
	@scripts/lint

dist:
	@scripts/provision dist
	@scripts/package zip

deb:
	@scripts/provision deb
	@scripts/package deb
