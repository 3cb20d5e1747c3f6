<< step("unshallow", 0) >>
base=$(git merge-base "$target" "$head")
git checkout --quiet --detach "$head"
if [ ! -f "$CONFIG" ]; then
  echo "This branch is older than $CONFIG; merge the target branch into it." >&2
  exit 2
fi
<< step("keep-builds", 0) >>
"$VENV/bin/crucible-timer" check "$base" "$head" \
  --config "$CONFIG" --machine "$MACHINE" --require-gpu --json "$VERDICTS"
