"""Verdicts as Markdown, and the comment that holds it on GitHub or GitLab."""
