#!/usr/bin/env bash
# Installs the Debian packages that the build needs, and any that are named, unless they are there already.
set -euo pipefail
mapfile -t packages <"$(dirname "$0")/debian_packages.txt"
packages+=("$@")

missing=()
for package in "${packages[@]}"; do
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

as_root=()
((EUID == 0)) || as_root=(sudo)
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
