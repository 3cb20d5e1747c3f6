"$VENV/bin/python" -P -m asv publish --config "$CONFIG"
