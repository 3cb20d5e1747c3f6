"$VENV/bin/crucible-timer" probe --quick --json | "$VENV/bin/python" -c '
import json, sys
if not json.load(sys.stdin)["gpu_name"]:
    sys.exit("This runner has no usable GPU; fix it, or choose another in this file.")'
