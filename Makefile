# Each target first installs what this machine lacks: see scripts/setup.

# Most tests wait for a server or a clock, so many more than one for each core can run at once.
export RUST_TEST_THREADS ?= 12

# Outside CI, a tool that cannot be installed only leaves out what needs it.
TOLERATE := $(if $(filter true,$(CI)),,|| true)

.PHONY: run test lint docs package bench faults

## Serves on 127.0.0.1:9090. More flags: make run ARGS='--listen 127.0.0.1:8080'
run:
	@exec scripts/run $(ARGS)

## Runs every test, on both engines. A part of them: make test ARGS=console::triggers
test:
	@scripts/setup test $(TOLERATE)
	cargo test --workspace --locked --no-run
	@"$${CARGO_TARGET_DIR:-target}/debug/fission-console" setup $(TOLERATE)
	@scripts/test $(ARGS)

## Checks formatting and lints, in every language.
lint:
	@scripts/setup lint
	cargo fmt --all --check
	git ls-files -z | xargs -0 grep -lE '^#!.*\b(ba)?sh$$' | grep -v '\.md$$' | xargs shellcheck
	$(foreach script,$(wildcard scripts/lint-*),$(script) &&) true
	cargo clippy --workspace --all-targets --locked -- -D warnings

## Rewrites what the docs take from the code: docs/settings.md, docs/openapi.json and the quoted defaults.
docs:
	WRITE_DOCS=1 cargo test --workspace --locked --test api generated::

## Builds the .deb and the chart's archive, into target/packages.
package:
	@scripts/setup package
	cargo build --release --locked --bin fission-console
	packaging/build

## Measures a release build beside its peers, in about twenty minutes after the build. A part of it: make bench ARGS=warm
bench:
	@scripts/setup bench
	cargo bench --locked --bench peers -- $(ARGS)

## The long fault runs, which take hours on two cores. `make test` makes short ones.
faults:
	CONSOLE_TEST_KILLS=200 CONSOLE_TEST_OUTAGES=3 CONSOLE_TEST_SOAK_SECONDS=600 CONSOLE_TEST_FUZZ_CASES=100000 \
		CONSOLE_TEST_HISTORIES=50 CONSOLE_TEST_BACKUPS=20 CONSOLE_TEST_CALLS=200000 \
		$(MAKE) test ARGS='faults:: changes::linearizable operators::backup operators::usage'
