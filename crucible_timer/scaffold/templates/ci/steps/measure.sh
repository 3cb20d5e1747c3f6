<< step("keep-builds", 0) >>
# The last 20 commits, back to the one that added the config, less those already measured.
# It stops before the job times out, so that what is finished can be saved.
first=$(git log --first-parent --diff-filter=A --max-count=1 --format=%H -- "$CONFIG")
git rev-list --first-parent --max-count=20 HEAD --not "$first^@" |
  timeout 3h "$VENV/bin/python" -P -m asv run HASHFILE:- \
    --config "$CONFIG" --machine "$MACHINE" --skip-existing-commits
