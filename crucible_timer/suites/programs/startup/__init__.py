"""The folder that goes on PYTHONPATH for a program that is being measured."""
