#!/usr/bin/env bash
# pack_gpu_bundle.sh BUILD BUNDLE: packs what scripts/test_on_gpu.sh needs beside this checkout, nvcc and pytest.
#
# The bundle is laid out like a build folder, and can be moved. It holds cuvet without the CPU device, the cuBLAS
# exerciser, the Fortran programs of the GPU tests, and the libraries that all of those need.
set -euo pipefail
umask go-w
build=$(realpath "$1")
bundle=$(realpath -m "$2")
cd "$(dirname "$0")/.."

if [[ -e $bundle && ! -d $bundle/tests/prebuilt ]]; then
  echo "$bundle exists and is not a bundle; name another folder" >&2
  exit 1
fi
rm -rf "$bundle"
mkdir -p "$bundle"/{bin,lib/cuvet,tests/prebuilt,tests/runtime}
cp "$build/bin/cuvet" "$bundle/bin"
cp -r "$build"/lib/cuvet/{libcuvet.so,libcuvet-fortran*.a,python} "$bundle/lib/cuvet"
cp "$build/tests/cublas_exerciser" "$bundle/tests"
strip --strip-debug "$bundle"/{bin/cuvet,lib/cuvet/libcuvet.so,tests/cublas_exerciser}
cmake -DCPACK_GENERATOR=TGZ -DCPACK_TEMPORARY_INSTALL_DIRECTORY="$bundle" -P cmake/bundle.cmake
patchelf --set-rpath '$ORIGIN/../lib/cuvet/bundled' "$bundle/tests/cublas_exerciser"

for library in libgfortran.so.5 libquadmath.so.0; do
  cp -L "$(gfortran -print-file-name=$library)" "$bundle/tests/runtime"
done
CUVET_BUILD=$build CUVET_PACK_INTO=$bundle/tests/prebuilt "$build/venv/bin/python" -m pytest -m gpu -q -rfE
echo "$bundle: $(du -sh "$bundle" | cut -f1)"
