"""Filling in the templates that `init` writes."""

import json
from importlib import resources

import jinja2

# Jinja's usual braces belong to GitHub's expressions and the shell here.
_JINJA = jinja2.Environment(
    variable_start_string="<<",
    variable_end_string=">>",
    block_start_string="<%",
    block_end_string="%>",
    comment_start_string="<#",
    comment_end_string="#>",
    trim_blocks=True,
    keep_trailing_newline=True,
    undefined=jinja2.StrictUndefined,
)
_JINJA.filters["quoted"] = lambda text: json.dumps(text, ensure_ascii=False)


def render_template(name: str, **values: object) -> str:
    source = resources.files(__package__).joinpath("templates", name).read_text(encoding="utf-8")
    return _JINJA.from_string(source).render(step=_shell_step, **values)


def _shell_step(name: str, indent: int) -> str:
    """One of the shell steps that both forges run, indented for a YAML file."""
    return render_template(f"ci/steps/{name}.sh").rstrip().replace("\n", "\n" + " " * indent)
