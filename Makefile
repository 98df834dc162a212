PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PYO3_PYTHON := $(BIN)/python

# Byte-compiling every installed module takes longer than compiling the imported ones on first use.
export PIP_COMPILE := 0
unexport PYTHONDONTWRITEBYTECODE

# The Rust tests reuse the extension's compiled dependencies. Only this crate is built again, with
# its debug checks. Clearing MAKEFLAGS keeps cargo from looking for make's jobserver.
CRATE := profile.release.package.isospan
CARGO_TEST := MAKEFLAGS= cargo test --locked --release \
	--config $(CRATE).debug-assertions=true --config $(CRATE).overflow-checks=true

.PHONY: demo test test-rust test-python lint docs bench develop

demo: develop
	$(BIN)/python examples/demo.py demo.png

# The two suites run side by side, since each leaves a core idle for much of its time.
test: develop
	$(MAKE) -j 2 test-rust test-python

# Only the unit tests run long enough to amortize optimization.
test-rust:
	$(CARGO_TEST) --config $(CRATE).opt-level=1 --lib
	$(CARGO_TEST) --config $(CRATE).opt-level=0 --test rust
	$(CARGO_TEST) --config $(CRATE).opt-level=0 --doc

test-python: $(VENV)/.group-test
	$(BIN)/python -m pytest -q

lint: $(VENV)/.group-test $(VENV)/.group-lint
	cargo fmt --check
	cargo fmt --check --manifest-path fuzz/Cargo.toml
	cargo clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --all-targets --all-features -- -D warnings
	cargo clippy --manifest-path fuzz/Cargo.toml --target-dir target -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --locked --no-deps
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# The generated pages are removed first, or examples whose code is unchanged would not run again.
docs: develop $(VENV)/.group-docs
	rm -rf build/docs docs/api docs/gallery
	$(BIN)/python -m sphinx --quiet --fail-on-warning docs build/docs
	@echo "Open build/docs/index.html"

bench: develop
	$(BIN)/python benches/isomap.py

develop: $(VENV)/.group-build
	VIRTUAL_ENV=$(abspath $(VENV)) $(BIN)/maturin develop --release --locked --extras plot

# Installs one dependency group of pyproject.toml.
$(VENV)/.group-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
