#!/bin/sh
# usage: docker/install-on-board.sh VENV [REQUIREMENT...]
# Installs edgetrack beside a board's own OpenCV, TensorRT and picamera2, which a plain `pip install .`
# would hide or break by bringing another OpenCV and another numpy.
set -eu
venv=${1:?give a folder for the virtual environment}
shift

# The system's modules are built against the system's numpy, so its major version must stay.
numpy=$(/usr/bin/python3 -c 'import cv2, numpy; print(numpy.__version__.split(".")[0])')
/usr/bin/python3 -m venv --system-site-packages "$venv"
# onnxruntime 1.21 and 1.22 can abort on Arm boards.
"$venv/bin/pip" install "numpy>=1.24,==$numpy.*" "onnxruntime>=1.23" "msgspec[toml]>=0.18" "rich>=13" "typer>=0.12" "$@"
"$venv/bin/pip" install --no-deps "$(dirname "$0")/.."
