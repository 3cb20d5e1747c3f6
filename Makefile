PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# A torch that already imports is reused; otherwise the venv gets a pinned one.
HAS_TORCH = $(shell $(PYTHON) -c 'import importlib.util as u; print(1 if u.find_spec("torch") else "")')
HOST_PACKAGES = import site; print("import site; " + "; ".join(f"site.addsitedir({p!r})" for p in site.getsitepackages() + [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE)))

QUICK_TESTS = $(addprefix tests/,engine forge stats store timing workflows/test_table.py workflows/test_check.py)

.PHONY: demo test quick lint

demo: $(VENV)/.installed
	$(BIN)/crucible-timer demo

# The tests start hundreds of Pythons, which would each compile the package where none may save it.
test: lint
	$(BIN)/python -m compileall -q crucible_timer
	$(BIN)/python -m pytest -n 2 --dist loadfile

quick: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -n 2 --dist loadfile $(QUICK_TESTS)

lint: $(VENV)/.installed-dev
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/python -m mypy

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(if $(HAS_TORCH),\
	  $(PYTHON) -c '$(HOST_PACKAGES)' > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/host.pth",\
	  $(BIN)/python -m pip install --quiet torch==2.13.0)
	touch $@

$(VENV)/.installed: pyproject.toml $(VENV)/.created
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml $(VENV)/.created
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed
