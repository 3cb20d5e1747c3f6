"""The report's pages, and the files for programs beside them."""
