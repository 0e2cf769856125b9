#!/usr/bin/env bash
# Makes a Python environment once, and prints its folder:
#   tf2  TensorFlow 2, pytest and the linters, from PyPI
#   tf1  TensorFlow 1.14 and pytest, from conda-forge; needs micromamba
set -euo pipefail
scripts=$(dirname "$0")
folder=${QUANTIZE_ENVS:-${XDG_CACHE_HOME:-$HOME/.cache}/quantize}/$1
case $1 in
  tf2)
    "$scripts/install_packages.sh" python3-venv
    [[ -x $folder/bin/pip ]] || /usr/bin/python3 -m venv "$folder"
    "$folder/bin/pip" install --quiet --disable-pip-version-check --requirement "$scripts/requirements.txt"
    ;;
  tf1)
    [[ -x $folder/bin/pytest ]] ||
      micromamba create --yes --quiet --prefix "$folder" -c conda-forge python=3.7 tensorflow=1.14 'numpy<1.17' pytest
    ;;
  *)
    echo "usage: $0 tf2|tf1"
    exit 2
    ;;
esac >&2
echo "$folder"
