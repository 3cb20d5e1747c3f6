"""What the commands that measure sides together have in common."""
