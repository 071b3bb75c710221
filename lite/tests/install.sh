#!/usr/bin/env bash
# Installs the wheel under each Python given, then the sdist and the last commit under the first,
# each into a clean environment outside the checkout, and checks the vectors there.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH

check() {
  echo "== $1, under $2"
  "$2" -m venv --clear env
  env/bin/python -m pip install --quiet --no-compile --disable-pip-version-check pytest "${@:3}"
  env/bin/python -m pytest -q -c /dev/null -p no:cacheprovider \
    "$checkout/lite/tests/python/test_lite_vectors.py"
  sample=$checkout/tests/data/archive-v1/sample.zip
  env/bin/tf-entropy compress -fo sample.te "$sample" 2>&1 | grep "1 of 7 tensors kept"
  env/bin/tf-entropy decompress -qc sample.te | cmp - "$sample"
}

for python in "$@"; do check "the wheel" "$python" "$checkout"/build/lite/dist/*.whl; done
check "the sdist" "$1" "$checkout"/build/lite/dist/*.tar.gz
check "a git URL" "$1" "git+file://$checkout#subdirectory=lite"
check "beside tf-entropy" "$1" "$checkout"/build/lite/{dist/*.whl,wheel/tf_entropy-*.whl}
env/bin/python -c '
import tf_entropy as te, tf_entropy_lite as tel
assert te.encode([1, 2, 3]).numpy() == tel.encode([1, 2, 3])'
