#!/usr/bin/env bash
# Shows cuvet on the five programs beside this script: demo.sh [CUVET]. Only the second one is correct.
cuvet=${1:-cuvet}
cd "$(dirname "$0")" || exit
ulimit -S -s 8192  # the usual limit, which the third program breaks
status=0
for source in [1-5]-*; do
  printf '\n$ cuvet %s\n' "$source"
  "$cuvet" "$source"
  ended=$?
  [[ $source == 2-* ]] && expected=0 || expected=66
  ((ended == expected)) || { echo "demo: $source ended with status $ended, not $expected" >&2; status=1; }
done
exit $status
