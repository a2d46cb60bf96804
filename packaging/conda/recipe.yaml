# Wraps the tarball of `make package` for conda:
#
#   CUVET_TARBALL=$PWD/build/packages/cuvet-0.1.0-linux-x86_64.tar.gz rattler-build build --recipe packaging/conda
context:
  tarball: ${{ env.get("CUVET_TARBALL") }}
  version: ${{ (tarball | split("/") | last | split("-"))[1] }}

package:
  name: cuvet
  version: ${{ version }}

source:
  path: ${{ tarball }}

build:
  script: cp -r bin include lib share "$PREFIX"
  # Its files need nothing from the environment, and must not look there.
  dynamic_linking:
    binary_relocation: false

requirements:
  run:
    - __glibc >=2.28

tests:
  - script: cuvet --device cpu true

about:
  summary: Memory checker and CPU device for CUDA programs
  license: Apache-2.0
  license_file: share/doc/cuvet/LICENSE
