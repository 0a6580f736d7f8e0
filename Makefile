# Python 3.14 if there is one, as the encoder needs it, and otherwise any later one. The second
# search is made outside the clone, where .python-version does not bind pyenv to 3.14.
FIND_PYTHON := for name in python3.14 python3 python3.15; do \
	$$name -c 'import sys; assert sys.version_info >= (3, 14); print(sys.executable)' 2>/dev/null \
	&& break; done
PYTHON ?= $(or $(shell $(FIND_PYTHON)),$(shell cd / && $(FIND_PYTHON)),\
	$(error dcq needs Python 3.14 or later; name one with PYTHON=))
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint docs clean

demo: $(VENV)/core
	$(BIN)/dcq demo

test: $(VENV)/test
	$(BIN)/pytest -n 2

lint: $(VENV)/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy dcq
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/docs
	$(BIN)/sphinx-build --quiet --fail-on-warning docs site

$(VENV)/core: pyproject.toml
	$(PYTHON) -m venv --clear $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/test: $(VENV)/core
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@

$(VENV)/docs: $(VENV)/core
	$(BIN)/pip install --quiet --editable '.[docs]'
	touch $@

clean:
	rm -rf $(VENV) dist site
