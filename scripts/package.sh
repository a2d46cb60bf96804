#!/usr/bin/env bash
# package.sh BUILD: makes the portable build in BUILD/portable, and from it the wheel, the tarball and the .deb in
# BUILD/packages.
set -euo pipefail
umask go-w
packages=$(realpath -m "$1/packages")
export CUVET_BUILD=${packages%/*}/portable
cd "$(dirname "$0")/.."

scripts/setup.sh portable
export PATH=$CUVET_BUILD/toolchain/first:$CUVET_BUILD/venv/bin:$PATH
rm -rf "$packages" "$CUVET_BUILD"/{wheel,lib/cuvet/python}
"$CUVET_BUILD/venv/bin/python" -m pip wheel --verbose --no-deps --no-build-isolation --config-settings "build-dir=$CUVET_BUILD" \
  --wheel-dir "$CUVET_BUILD/wheel" .
auditwheel repair --plat manylinux_2_28_x86_64 --only-plat --wheel-dir "$packages" "$CUVET_BUILD"/wheel/*.whl

# The same files, without the wheel's Python package.
cmake -U 'SKBUILD*' --log-level=WARNING "$CUVET_BUILD"
cpack --config "$CUVET_BUILD/CPackConfig.cmake" -B "$CUVET_BUILD/packed"
mv "$CUVET_BUILD"/packed/cuvet* "$packages"
ls -l "$packages"
