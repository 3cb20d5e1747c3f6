# Builds are kept between jobs. Other compilers, or another GPU, would pass for a change in the
# code, so they start afresh. So does each month, which bounds the size.
made_with=$(
  date -u +%Y-%m
  for compiler in cc c++ nvcc; do "$compiler" --version 2>/dev/null || true; done
  nvidia-smi --query-gpu=name,driver_version --format=csv 2>/dev/null || true
)
if [ "$made_with" != "$(cat "$ENV_DIR/made-with" 2>/dev/null)" ]; then
  rm -rf "./${ENV_DIR:?}"
  mkdir -p "$ENV_DIR"
  echo "$made_with" >"$ENV_DIR/made-with"
fi
export TRITON_CACHE_DIR="$PWD/$ENV_DIR/triton" CCACHE_DIR="$PWD/$ENV_DIR/ccache"
