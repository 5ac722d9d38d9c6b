# Each target sets up what it needs, in a virtual environment.
# Another interpreter gets an environment of its own: make test PYTHON=python3.14

ifeq ($(origin PYTHON),undefined)
PYTHON := python3
VENV ?= .venv
else
VENV ?= .venv-$(shell $(PYTHON) -c 'import sys; print("%d.%d.%d" % sys.version_info[:3] + sys.abiflags)')
endif
VENV := $(VENV)
BIN := $(VENV)/bin
# For free-threaded Python, DuckDB's only wheel is a pre-release.
INSTALL := $(BIN)/python -m pip install --quiet --quiet --disable-pip-version-check --only-binary duckdb
COMPILED_SOURCES := $(shell find src -name '*.pxd' -o -name '*.h') $(shell grep -rlE '^(import|from) cython' src --include='*.py')

.PHONY: demo test test-install sanitize races build lint bench clean
.PRECIOUS: $(VENV)/.group-%

demo: build
	$(BIN)/vmtrace run -q -o vmtrace.json.gz examples/shop.py
	$(BIN)/vmtrace report vmtrace.json.gz
	$(BIN)/vmtrace slow -n 5 vmtrace.json.gz

# To run some of the tests: make test TESTS=tests/run
test: build $(VENV)/.group-test
	$(BIN)/python -m pytest $(TESTS)

# Builds what is committed, twice, and installs it outside the checkout.
test-install: build $(VENV)/.group-test
	TEST_INSTALL=1 $(BIN)/python -m pytest tests/run/test_installing.py

# Builds a copy with GCC's AddressSanitizer and UBSan. Any report fails it, also one from a child process.
# Leaks are not looked for: the interpreter leaks at exit by design.
# Free-threaded Python cannot put its objects in malloc's memory, so its own debug allocator guards those.
SANITIZED := $(CURDIR)/build/sanitized
sanitize: TESTS ?= tests/recorder tests/gc tests/inline_caches tests/run/test_hazards.py
sanitize:
	rm -rf $(SANITIZED)/reports && mkdir -p $(SANITIZED)/reports
	git ls-files | tar -cf - -T - | tar -xf - -C $(SANITIZED)
	$(MAKE) -C $(SANITIZED) PYTHON=$(PYTHON) VENV=$(VENV) $(VENV)/.group-test
	CFLAGS='-fsanitize=address,undefined -fno-omit-frame-pointer -fwrapv' \
	$(MAKE) -C $(SANITIZED) PYTHON=$(PYTHON) VENV=$(VENV) build
	cd $(SANITIZED) && PYTHONMALLOC=$(if $(findstring t,$(shell $(PYTHON) -c 'import sys; print(sys.abiflags)')),debug,malloc) \
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:log_path=$(SANITIZED)/reports/address \
	UBSAN_OPTIONS=print_stacktrace=1:log_path=$(SANITIZED)/reports/undefined \
	$(BIN)/python -m pytest $(TESTS); status=$$?; ! grep -r '' reports && exit $$status

# The stress test under GCC's ThreadSanitizer: make races PYTHON=python3.14t
RACING := $(CURDIR)/build/racing
races:
	rm -rf $(RACING)/reports && mkdir -p $(RACING)/reports
	git ls-files | tar -cf - -T - | tar -xf - -C $(RACING)
	$(MAKE) -C $(RACING) PYTHON=$(PYTHON) VENV=$(VENV) $(VENV)/.group-test
	$(CC) -fPIC -c tools/stopped_world.c -o $(RACING)/stopped_world.o
	CFLAGS='-fsanitize=thread -finstrument-functions -fwrapv' \
	LDFLAGS='$(RACING)/stopped_world.o -Wl,--wrap=_PyEval_StopTheWorld,--wrap=_PyEval_StartTheWorld' \
	$(MAKE) -C $(RACING) PYTHON=$(PYTHON) VENV=$(VENV) build
	cd $(RACING) && TSAN_OPTIONS=exitcode=0:history_size=4:log_path=$(RACING)/reports/thread \
	setarch -R env LD_PRELOAD=$$($(CC) -print-file-name=libtsan.so) \
	$(BIN)/python -m pytest tests/recorder/test_stress.py -k default
	$(PYTHON) tools/own_races.py $(RACING)/reports

build: $(VENV)/.built

lint: build $(VENV)/.group-test $(VENV)/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python tools/make_stubs.py
	$(BIN)/mypy --strict

bench: build $(VENV)/.group-bench
	$(BIN)/python benchmarks/overhead.py $(BENCH)

clean:
	rm -rf .venv .venv-* build dist src/*.egg-info
	find src -name '*.so' -delete

$(VENV)/.created:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "vmtrace needs Python 3.11 or later: add PYTHON=python3.13, say")'
	@# Debian's Python can lack ensurepip, and then its pip fills the environment from outside.
	test -x $(BIN)/python || $(PYTHON) -m venv --without-pip $(VENV)
	$(BIN)/python -m ensurepip >/dev/null 2>&1 || $(PYTHON) -m pip --python $(BIN)/python install --quiet pip
	$(INSTALL) 'pip>=25.1'
	@touch $@

$(VENV)/.built: $(VENV)/.created pyproject.toml $(wildcard setup.py) $(COMPILED_SOURCES)
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.group-%: $(VENV)/.created pyproject.toml
	$(INSTALL) --group $*
	@touch $@
