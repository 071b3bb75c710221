#!/usr/bin/env bash
# Installs the wheel, the sdist and the last commit, each into a clean environment outside the
# checkout, and runs the photo round trip there. Run `make wheel` first.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp -r "$checkout"/examples/{lossless_photo.py,image_codec} .
unset PYTHONPATH

new_environment() {
  echo "== $1"
  "${PYTHON:-python3}" -m venv --clear env
}
install() { env/bin/python -m pip install --quiet --no-compile scikit-image "$@"; }

new_environment "the wheel, beside an older TensorFlow"
install 'tensorflow==2.19.*' "$checkout"/dist/*.whl
env/bin/python lossless_photo.py

new_environment "the sdist"
install "$checkout"/dist/*.tar.gz
env/bin/python lossless_photo.py

new_environment "a git URL, built against the TensorFlow that is there"
install 'tensorflow-cpu==2.20.*' 'setuptools>=77'
install --no-build-isolation --no-deps "git+file://$checkout"
env/bin/python lossless_photo.py
