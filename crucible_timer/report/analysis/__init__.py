"""What the series show: changes, their causes, and the findings that group them."""
