# The runner's own torch is reused. Install your project's dependencies here too.
"$VENV/bin/python" -m pip install --quiet torch
