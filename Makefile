PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# A torch that already imports is reused; otherwise the venv gets a pinned one.
HAS_TORCH = $(shell $(PYTHON) -c 'import importlib.util as u; print(1 if u.find_spec("torch") else "")')
HOST_PACKAGES = import site; print("import site; " + "; ".join(f"site.addsitedir({p!r})" for p in site.getsitepackages() + [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE)))
# pip compiles on one core. Like pip, pass over shipped files that are not for this Python.
SELDOM_IMPORTED = /(tests|plotly/graph_objs|torch/testing/_internal|sympy/physics|fontTools|mypyc?)/
COMPILE = $(BIN)/python -m compileall -qq -j 0 -x '$(SELDOM_IMPORTED)' $(VENV)/lib || true

OLDEST = $(VENV)/oldest
OLDEST_INSTALL = $(BIN)/uv pip install --quiet --compile-bytecode --python $(OLDEST)
TEST_TOOLS = hatchling hypothesis import-linter markdown-it-py pip playwright pytest pytest-timeout pytest-xdist pyyaml

QUICK_TESTS = $(addprefix tests/,engine comments stats store timing workflows/test_table.py workflows/test_check.py)

.PHONY: demo test pytest quick lint dist oldest

demo: $(VENV)/.installed
	@$(BIN)/crucible-timer demo

# Side by side, since mypy would leave a core idle.
test: $(VENV)/.installed-dev
	@$(MAKE) --no-print-directory --jobs 2 lint pytest

# The tests start hundreds of Pythons, which would each compile the package where none may save it.
pytest: $(VENV)/.installed-dev
	$(BIN)/python -m compileall -q crucible_timer
	$(BIN)/python -m pytest -n 2 --dist loadfile

quick: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -n 2 --dist loadfile $(QUICK_TESTS)

lint: $(VENV)/.installed-dev
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/python -m mypy

dist: $(VENV)/.installed-dev
	.ci/dist $(BIN)/python

# Each dependency at the oldest version that pyproject.toml allows. The suite needs a later torch.
# asv's virtualenv is held back too, or it would bring the latest filelock and packaging.
oldest: $(VENV)/.created
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(OLDEST)
	$(OLDEST_INSTALL) --resolution lowest-direct --editable '.[cluster,torch]' 'virtualenv>=20.24'
	$(BIN)/uv pip freeze --python $(OLDEST) --exclude-editable > $(OLDEST)/versions.txt
	$(OLDEST_INSTALL) --constraints $(OLDEST)/versions.txt $(TEST_TOOLS)
	$(OLDEST)/bin/python -m compileall -q crucible_timer
	$(OLDEST)/bin/python -m pytest -n 2 --dist loadfile --ignore tests/suite

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(if $(HAS_TORCH),\
	  $(PYTHON) -c '$(HOST_PACKAGES)' > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/host.pth",\
	  $(BIN)/python -m pip install --quiet --no-compile torch==2.13.0)
	touch $@

$(VENV)/.installed: pyproject.toml $(VENV)/.created
	$(BIN)/python -m pip install --quiet --no-compile --editable .
	$(COMPILE)
	touch $@

$(VENV)/.installed-dev: pyproject.toml $(VENV)/.created
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	$(COMPILE)
	touch $@ $(VENV)/.installed
