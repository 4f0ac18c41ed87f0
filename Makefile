# `make && make install` builds and installs the extension. The self-contained targets below
# first install what they lack, and leave the machine's own clusters alone.

PG_CONFIG ?= pg_config
export PG_CONFIG

top := $(dir $(lastword $(MAKEFILE_LIST)))
folders = backend $(patsubst $(top)%/,%,$(wildcard $(top)bgworker/*/)) store format

EXTENSION = outbox
MODULE_big = outbox
DATA_built := outbox--$(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(top)outbox.control).sql
DATA = $(patsubst $(top)%,%,$(wildcard $(top)sql/updates/*.sql))
OBJS = outbox.o $(patsubst $(top)%.c,%.o,$(sort $(wildcard $(folders:%=$(top)%/*.c))))
PG_CPPFLAGS = -I$(top)
PG_CFLAGS = -MMD -MP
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
self_contained = demo saga test test-versions chaos soak sanitize bench lint dist deb
ifneq ($(filter-out $(self_contained),$(or $(MAKECMDGOALS),all)),)
PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(PGXS),)
$(error $(PG_CONFIG) not found: install PostgreSQL's server headers, or set PG_CONFIG)
endif
include $(PGXS)
-include $(OBJS:.o=.d)

$(DATA_built): $(sort $(wildcard $(top)sql/*.sql))
	cat $^ >$@

# A build outside the source tree starts without the folders.
$(OBJS): | object-folders
.PHONY: object-folders
object-folders:
	@mkdir -p $(folders)
endif

python = PYTHONPATH=test .tools/venv/bin/python
# Tests mostly wait, so this gains even on two cores.
in_parallel = --numprocesses=3 --dist=loadfile

.PHONY: $(self_contained)
demo:
	@scripts/provision demo
	@BROKERS='$(BROKERS)' $(python) -m demo

saga:
	@scripts/provision test
	@$(python) -m examples.saga

test:
	@scripts/provision test
	@$(python) -m pytest $(or $(TESTS),$(in_parallel))

test-versions:
	@scripts/test-versions

chaos:
	@scripts/provision test
	@$(python) -m chaos $(CHAOS)

soak:
	@scripts/provision test
	@$(python) -m chaos.soak --minutes 20

sanitize:
	@scripts/provision test
	@scripts/sanitize $(or $(TESTS),$(in_parallel))

bench:
	@scripts/provision bench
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
