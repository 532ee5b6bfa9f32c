PYTHON ?= python3
BIN := .venv/bin

.PHONY: run demo test lint generate clean

run: .venv/installed ## Start the agent; pass flags in ARGS
	$(BIN)/ctest-exporter serve $(ARGS)

demo: ## Build and run the example suite, for a running agent to watch
	cmake -S examples/suite -B build/example
	cmake --build build/example
	cd build/example && ctest -j4 || echo 'One test fails on purpose. Ask why: $(BIN)/ctest-exporter why --last'

test: lint ## Install what the tests need, then run every check
	scripts/install-test-tools
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

generate: .venv/installed ## Rewrite the generated files that are committed
	$(BIN)/ctest-exporter generate --out deploy/generated
	$(BIN)/python -m ctest_exporter.outputs.metrics.reference docs/metrics.md

clean:
	rm -rf .venv .tools build dist

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
