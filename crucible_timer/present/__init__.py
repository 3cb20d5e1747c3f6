"""Verdicts as rows and sentences, made once. The terminal, comment and report lay them out."""
