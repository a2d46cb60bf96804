#!/usr/bin/env bash
# The steps of action.yml: identify, install and check.
set -euo pipefail
umask go-w
source=$(dirname "$(realpath "$0")")/..
folder=$RUNNER_TEMP/cuvet

case $1 in
  identify)
    cd "$source"
    digest=$(find CMakeLists.txt pyproject.toml cmake docs include packaging scripts src -type f -print0 | sort -z |
      xargs -0 sha256sum | sha256sum)
    echo "digest=${digest%% *}" >>"$GITHUB_OUTPUT"
    ;;
  install)
    if [[ -z $WHEEL ]]; then
      if [[ ! -d $folder/wheel ]]; then
        "$source/scripts/package.sh" "$folder/build"
        install -D --target-directory "$folder/wheel" "$folder"/build/packages/*.whl
        rm -rf "$folder/build"
      fi
      WHEEL=$(echo "$folder"/wheel/*.whl)
    fi
    [[ $WHEEL == *://* ]] || WHEEL=$(python3 -c 'import pathlib, sys; print(pathlib.Path(sys.argv[1]).resolve().as_uri())' "$WHEEL")
    [[ $WITH_NVCC == true ]] && name='cuvet[nvcc]' || name=cuvet
    python3 -m venv "$folder/environment"
    "$folder/environment/bin/pip" install --quiet "$name @ $WHEEL"
    # The environment's Python must not take the place of the job's.
    mkdir -p "$folder/bin"
    ln -sf "$folder/environment/bin/cuvet" "$folder/bin"
    echo "$folder/bin" >>"$GITHUB_PATH"
    ;;
  check)
    export CUVET_CACHE=$folder/kernels
    install -d -m 700 "$CUVET_CACHE"
    rm -f "$folder/report.sarif"
    trap '[[ ! -s $folder/report.sarif ]] || echo has-report=true >>"$GITHUB_OUTPUT"' EXIT
    bash -c "cuvet --sarif \"\$0\" ${OPTIONS//$'\n'/ } -- bash -ec \"\$1\"" "$folder/report.sarif" "$COMMAND"
    ;;
esac
