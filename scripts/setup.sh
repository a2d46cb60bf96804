#!/usr/bin/env bash
# Installs what the named goals lack, and says what it installs. The last lines list the goals.
#
# System packages come from apt, under Debian 12's names. Where apt cannot give what the build needs, all of that comes
# from conda-forge, and the build is the portable one. Everything else goes into the build folder too: NVIDIA's own
# wheels if the machine has no CUDA 13 toolkit, Python's tools, and other toolkits for the tests.
set -euo pipefail

scripts=$(dirname "$(realpath "$0")")
build=${CUVET_BUILD:-$scripts/../build}
conda=$(command -v micromamba mamba conda | head -n 1) || true

declare -A packages=(
  [build]="g++ gfortran cmake ninja-build pkg-config python3 python3-venv llvm-19-dev libdw-dev libelf-dev libzstd-dev
           liblz4-dev zlib1g-dev libopenblas-pthread-dev libeigen3-dev libabsl-dev libfmt-dev nlohmann-json3-dev
           libgtest-dev libgmock-dev ocl-icd-opencl-dev opencl-clhpp-headers"
  [package]="dpkg-dev file patchelf"
  [test]="clang-19 libclang-rt-19-dev gdb git man-db openmpi-bin libopenmpi-dev libjemalloc2 libblas-test libblas-dev
          dpkg-dev file patchelf"
  [test-packages]="g++ gfortran git debootstrap"
  [lint]="clang-format-19 clang-tidy-22 git"
  [bench]="pocl-opencl-icd oclgrind"
)

say() { echo "setup: $*" >&2; }

# Prints those of the named packages that are not installed.
missing_packages() {
  local name installed
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' 2>/dev/null || true)
  for name in "$@"; do
    grep -qxF "installed $name" <<<"$installed" || echo "$name"
  done
}

apt_get() {
  local as_root=()
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@"
}

# One source that cannot be updated does not make apt useless.
can_use_apt() {
  if [[ -z ${apt_is_usable-} ]]; then
    apt_is_usable=false
    if command -v apt-get >/dev/null && { ((EUID == 0)) || sudo true 2>/dev/null; }; then
      apt_is_usable=true
      apt_get update || true
    fi
  fi
  $apt_is_usable
}

install_packages() {
  local name offered=() absent=()
  for name in $(missing_packages "$@"); do
    if can_use_apt && apt-get -s install "$name" &>/dev/null; then offered+=("$name"); else absent+=("$name"); fi
  done
  ((${#absent[@]} == 0)) || say "these cannot be installed here; make sure that you have their likes: ${absent[*]}"
  ((${#offered[@]})) || return 0
  say "installing with apt: ${offered[*]}"
  apt_get install -y --no-install-recommends "${offered[@]}"
}

# conda_create FOLDER SPECIFICATION...
conda_create() {
  "$conda" create --quiet --yes --override-channels --channel conda-forge --prefix "$@" >/dev/null
}

install_toolchain() {
  local folder=$build/toolchain specifications tool
  export PATH=$folder/first:$PATH
  cmp -s "$scripts/toolchain.txt" "$folder/toolchain.txt" && return
  say "installing the compilers and libraries of scripts/toolchain.txt from conda-forge into $folder"
  rm -rf "$folder"
  mapfile -t specifications < <(grep -v '^#' "$scripts/toolchain.txt")
  conda_create "$folder" "${specifications[@]}"
  # Its linker would put the folder's own path into every file.
  sed -i -E 's/%\{!static:-rpath [^}]*\}//' "$folder"/lib/gcc/*/*/*specs
  # Only these come before the system's programs of the same names.
  mkdir "$folder/first"
  for tool in cmake cpack ctest ninja python3; do ln -s "../bin/$tool" "$folder/first"; done
  python3 "$scripts/collect_licences.py" "$folder"
  cp "$scripts/toolchain.txt" "$folder/"
}

# With "installed", what apt could install does not count.
system_can_build() {
  local names
  read -rd '' -a names <<<"${packages[build]}" || true
  [[ -z $(missing_packages "${names[@]}") ]] || { [[ $1 != installed ]] && can_use_apt; } || return 1
  apt-get -s satisfy 'cmake (>= 3.25)' 'g++ (>= 4:12)' "${names[@]}" &>/dev/null
}

# A build folder keeps the choice that was made for it first.
install_build_tools() {
  if [[ -d $build/toolchain ]]; then
    install_toolchain
  elif [[ -f $build/build.ninja ]] || system_can_build "$1"; then
    [[ $1 == installed ]] || install_packages ${packages[build]}
  elif [[ $conda ]]; then
    install_toolchain
  else
    say "this system's packages do not give all that the build needs. With micromamba or conda in PATH, it would"
    say "come from conda-forge. Without them, make sure that you have the likes of:" ${packages[build]}
  fi
}

install_packaging_tools() {
  [[ $conda ]] || { say "the packages are built with conda-forge's compilers: put micromamba or conda in PATH"; exit 1; }
  install_toolchain
  pip -r "$scripts/packaging.txt"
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
  for header in cublas_api.h curand.h cufft.h cusolverDn.h cusparse.h nccl.h; do
    [[ -f $include/$header ]] || return 1
  done
}

install_cuda_wheels() {
  cmp -s "$scripts/cuda-wheels.txt" "$build/cuda/cuda-wheels.txt" || has_cuda_13 && return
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
  cp "$scripts/cuda-wheels.txt" "$build/cuda/"
}

install_cuda_12() {
  [[ -f $build/cuda-12/.complete ]] && return
  if [[ -z $conda ]]; then
    say "neither micromamba nor conda is in PATH, so the tests with CUDA 12 and clang's CUDA mode will be skipped"
    return
  fi
  say "installing CUDA 12.9 from conda-forge into $build/cuda-12"
  conda_create "$build/cuda-12" cuda-version=12.9 cuda-nvcc-impl \
    cuda-cudart-dev cuda-cudart-static cuda-cccl libcublas-dev libcurand-dev
  touch "$build/cuda-12/.complete"
}

install_pythons() {
  local version
  if [[ -z $conda ]]; then
    say "neither micromamba nor conda is in PATH, so Python's frames will be tested in this machine's version alone"
    return
  fi
  for version in 3.10 3.11 3.12 3.13 3.14; do
    [[ -f $build/pythons/$version/.complete ]] && continue
    say "installing Python $version from conda-forge into $build/pythons"
    conda_create "$build/pythons/$version" "python=$version"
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

if [[ $(uname -m) != x86_64 ]]; then
  say "cuvet needs Linux on x86-64, but this machine is $(uname -m). src/arch/README.md says what a port takes."
  exit 1
fi
mkdir -p "$build"
for goal in "$@"; do
  case $goal in
    build) install_build_tools offered; install_cuda_wheels ;;
    wheel) install_build_tools installed; install_cuda_wheels ;;  # pip's builds leave the system alone
    portable) install_packaging_tools; install_cuda_wheels ;;
    test) install_packages ${packages[test]}; install_python_tools; install_cuda_headers; install_cuda_12; install_pythons ;;
    package) install_packages ${packages[package]} ;;
    lint | bench | test-packages) install_packages ${packages[$goal]}; install_python_tools ;;
  esac
done
