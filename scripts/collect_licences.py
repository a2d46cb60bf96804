"""Copies the licences of the libraries that the portable build links, from conda's cache into TOOLCHAIN/licences."""

import json
import shutil
import sys
from pathlib import Path

LINKED = {
    "bzip2",
    "eigen",
    "elfutils",
    "fmt",
    "libabseil-static",
    "libgfortran5",
    "liblzma-static",
    "libstdcxx-devel_linux-64",
    "llvmdev",
    "lz4-c",
    "nlohmann_json",
    "openblas",
    "zlib",
    "zstd",
}


def main(toolchain: Path) -> None:
    records = {
        record["name"]: record
        for path in toolchain.glob("conda-meta/*.json")
        if (record := json.loads(path.read_bytes()))
    }
    for name in LINKED:
        record = records[name]
        folder = toolchain / "licences" / f"{name}-{record['version']}"
        texts = Path(record["extracted_package_dir"], "info/licenses")
        if texts.exists():
            shutil.copytree(texts, folder)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "SPDX").write_text(f"{record['license']}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
