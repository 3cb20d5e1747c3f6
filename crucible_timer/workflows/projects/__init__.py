"""An opened project, which every workflow is given."""
