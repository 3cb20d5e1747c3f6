: "${CRUCIBLE_TIMER_SOURCE:?is empty; set it in this file to git+https://HOST/PATH@COMMIT}"
python3 -m venv --clear --system-site-packages "$VENV"
"$VENV/bin/pip" install --quiet "$CRUCIBLE_TIMER_SOURCE"
