"""What the plugin changes in each of asv's commands."""
