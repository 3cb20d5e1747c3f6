: "${CRUCIBLE_TIMER_SOURCE:?is empty; set it in this file to git+https://HOST/PATH@COMMIT}"
# It borrows the packages of python3, which may itself be in a virtual environment.
python3 -m venv --clear --without-pip "$VENV"
packages=$("$VENV/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
python3 -c 'import site
for path in [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE) + site.getsitepackages():
    print(f"import site; site.addsitedir({path!a})")' >"$packages/runner.pth"
"$VENV/bin/python" -c 'import pip' 2>/dev/null || "$VENV/bin/python" -m ensurepip
(
  if [ -n "${CRUCIBLE_TIMER_TOKEN:-}" ]; then
    export GIT_ASKPASS="$VENV/token"
    printf '#!/bin/sh\nprintenv CRUCIBLE_TIMER_TOKEN\n' >"$GIT_ASKPASS"
    chmod +x "$GIT_ASKPASS"
  fi
  "$VENV/bin/python" -m pip install --quiet "$CRUCIBLE_TIMER_SOURCE"
  # pip takes the runner's own copy for this one if their version numbers agree.
  [ -x "$VENV/bin/crucible-timer" ] ||
    "$VENV/bin/python" -m pip install --quiet --ignore-installed --no-deps "$CRUCIBLE_TIMER_SOURCE"
)
