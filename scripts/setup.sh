#!/usr/bin/env bash
# Installs what the named goals (build, test, lint, bench, package) lack, and says what it installs.
#
# System packages come from apt, under Debian 12's names. Everything else goes into the build folder: NVIDIA's
# own wheels if the machine has no CUDA 13 toolkit, Python's tools, and other toolkits for the tests.
set -euo pipefail

scripts=$(dirname "$(realpath "$0")")
build=${CUVET_BUILD:-$scripts/../build}

declare -A packages=(
  [build]="g++ gfortran cmake ninja-build pkg-config python3 python3-venv llvm-19-dev libdw-dev libelf-dev libzstd-dev
           liblz4-dev zlib1g-dev libopenblas-pthread-dev libabsl-dev libfmt-dev nlohmann-json3-dev
           libgtest-dev libgmock-dev ocl-icd-opencl-dev opencl-clhpp-headers"
  [package]="dpkg-dev file patchelf"
  [test]="clang-19 libclang-rt-19-dev gdb git man-db openmpi-bin libopenmpi-dev libjemalloc2 libblas-test libblas-dev
          dpkg-dev file patchelf"
  [lint]="clang-format-19 clang-tidy-22 git"
  [bench]="pocl-opencl-icd oclgrind"
)

say() { echo "setup: $*" >&2; }

install_packages() {
  local name missing=() as_root=()
  if ! command -v apt-get >/dev/null; then
    say "this system has no apt; make sure that it has the likes of:" "$@"
    return
  fi
  local installed
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n')
  for name in "$@"; do
    grep -qxF "installed $name" <<<"$installed" || missing+=("$name")
  done
  ((${#missing[@]})) || return 0
  say "installing with apt: ${missing[*]}"
  if ((EUID)); then
    command -v sudo >/dev/null || { say "that needs root, and there is no sudo: ask for those packages"; exit 1; }
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

pip() {
  [[ -x $build/venv/bin/pip ]] || python3 -m venv "$build/venv"
  "$build/venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@"
}

install_python_tools() {
  cmp -s "$scripts/requirements.txt" "$build/venv/requirements.txt" && return
  say "installing the tools of scripts/requirements.txt into $build/venv"
  pip -r "$scripts/requirements.txt"
  cp "$scripts/requirements.txt" "$build/venv/"
}

has_cuda_13() {
  local nvcc
  nvcc=$(command -v nvcc) && [[ $("$nvcc" --version) == *"release 13."* ]] || return 1
  local include
  include=$(dirname "$(realpath "$nvcc")")/../include
  local header
  for header in cublas_api.h curand.h cufft.h cusolverDn.h cusparse.h; do
    [[ -f $include/$header ]] || return 1
  done
  [[ -f $include/nccl.h || -f /usr/include/nccl.h ]]
}

install_cuda_wheels() {
  has_cuda_13 && return
  say "there is no CUDA 13 toolkit with all its libraries: installing NVIDIA's wheels (scripts/cuda-wheels.txt) into $build/cuda"
  rm -rf "$build/wheels" "$build/cuda"
  pip --no-deps --target "$build/wheels" -r "$scripts/cuda-wheels.txt"
  local library toolkit=$build/wheels/nvidia/cu13
  cp -r "$build"/wheels/nvidia/nccl/{include,lib} "$toolkit"
  # The wheels lack the names that the linker looks for.
  ln -s lib "$toolkit/lib64"
  for library in "$toolkit"/lib/*.so.*; do
    ln -sf "${library##*/}" "${library%.so.*}.so"
  done
  mv "$toolkit" "$build/cuda"
  rm -rf "$build/wheels"
}

install_cuda_12() {
  [[ -f $build/cuda-12/.complete ]] && return
  if ! command -v micromamba >/dev/null; then
    say "micromamba is not in PATH, so the tests with CUDA 12 and clang's CUDA mode will be skipped"
    return
  fi
  say "installing CUDA 12.9 from conda-forge into $build/cuda-12"
  micromamba create --quiet --yes --prefix "$build/cuda-12" --channel conda-forge cuda-version=12.9 cuda-nvcc-impl \
    cuda-cudart-dev cuda-cudart-static cuda-cccl libcublas-dev libcurand-dev >/dev/null
  touch "$build/cuda-12/.complete"
}

install_pythons() {
  local version
  if ! command -v micromamba >/dev/null; then
    say "micromamba is not in PATH, so Python's frames will be tested in this machine's version alone"
    return
  fi
  for version in 3.10 3.11 3.12 3.13 3.14; do
    [[ -f $build/pythons/$version/.complete ]] && continue
    say "installing Python $version from conda-forge into $build/pythons"
    micromamba create --quiet --yes --no-pyc --prefix "$build/pythons/$version" --channel conda-forge \
      "python=$version" >/dev/null
    touch "$build/pythons/$version/.complete"
  done
}

install_cuda_headers() {
  local folder=$build/cuda-headers words
  cmp -s "$scripts/cuda-headers.txt" "$folder/cuda-headers.txt" && return
  say "installing the runtimes of scripts/cuda-headers.txt into $folder"
  rm -rf "$folder"
  while read -ra words; do
    [[ ${words[0]} == "#" ]] || pip --no-deps --target "$folder/${words[0]}" "${words[@]:1}"
  done <"$scripts/cuda-headers.txt"
  cp "$scripts/cuda-headers.txt" "$folder/"
}

mkdir -p "$build"
wanted=()
for goal in "$@"; do
  read -rd '' -a names <<<"${packages[$goal]}" || true
  wanted+=("${names[@]}")
done
install_packages "${wanted[@]}"
for goal in "$@"; do
  case $goal in
    build) install_cuda_wheels ;;
    test) install_python_tools; install_cuda_headers; install_cuda_12; install_pythons ;;
    lint | bench) install_python_tools ;;
  esac
done
