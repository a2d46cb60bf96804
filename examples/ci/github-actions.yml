# Checks a CMake project's CUDA tests on a runner that has no GPU. Copy it to .github/workflows/cuvet.yml.
# It expects cuvet's sources as a git submodule in third_party/cuvet.
name: cuvet
on: [push, pull_request]
permissions:
  contents: read
  security-events: write

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - name: Install nvcc
        run: |
          conda create --yes --prefix ~/cuda --override-channels --channel conda-forge cuda-version=13.0 cuda-nvcc
          echo ~/cuda/bin >> "$GITHUB_PATH"
      - name: Build the project
        run: |
          cmake -B build -DCMAKE_BUILD_TYPE=RelWithDebInfo -DCMAKE_CUDA_FLAGS=-lineinfo -DCMAKE_CUDA_ARCHITECTURES=80
          cmake --build build -j
      # The action keeps cuvet and the compiled kernels from run to run, and uploads the findings.
      - uses: ./third_party/cuvet
        with:
          options: --timeout 20m --list-kernels
          command: ctest --test-dir build --output-on-failure
