# The wheel, and the checks that span TensorFlow versions. pyproject.toml states the same ranges.

TF_MINORS ?= 2.19 2.20 2.21 2.22
TF_VENVS := $(addprefix .venv-tf,$(TF_MINORS))

# The oldest TensorFlow is tested with the oldest Keras.
.venv-tf2.19/.ready: KERAS := keras==3.10.0

.PHONY: libraries wheel test-install test-versions

.PRECIOUS: .venv-tf%/.ready
.venv-tf%/.ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet 'pip>=25.1'
	$(@D)/bin/python -m pip install --quiet --group test-tools 'tensorflow-cpu==$*.*' $(KERAS)
	touch $@

# One library for each minor, all linked from the same objects of kernels/.
libraries: $(addsuffix /.ready,$(TF_VENVS))
	for venv in $(TF_VENVS); do $(COMPILE) PYTHON=$$venv/bin/python library || exit; done

# TensorFlow's own library is already loaded when ours is, so it stays out of the wheel.
wheel: libraries $(VENV)/.has-wheel
	rm -rf dist build/wheel
	TF_ENTROPY_PREBUILT=1 $(BIN)/python -m build --no-isolation --skip-dependency-check \
	  --sdist --wheel --outdir build/wheel
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --exclude libtensorflow_framework.so.2 \
	  --wheel-dir dist build/wheel/*.whl
	mv build/wheel/*.tar.gz dist
	$(BIN)/auditwheel show dist/*.whl

test-install: wheel
	PYTHON=$(PYTHON) tests/release/install.sh

test-versions: libraries
	rm -rf build/exchange
	for step in write read; do for venv in $(TF_VENVS); do \
	  $$venv/bin/python tests/release/exchange.py $$step build/exchange || exit; \
	done; done
	for venv in $(TF_VENVS); do $$venv/bin/python $(PYTEST) tests tests/examples || exit; done
