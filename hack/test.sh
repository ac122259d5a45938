#!/usr/bin/env bash
# Runs `go test` with the given arguments. Without -v that hides skipped tests, and with it
# they drown, so this prints each package's result, every skip, and all the output on a failure.
set -uo pipefail

log=$(mktemp)
trap 'rm -f "$log"' EXIT
go test -v "$@" 2>&1 | tee "$log" | grep --line-buffered -E '^(ok|FAIL|SKIPPED)|--- (SKIP|FAIL)'
status=${PIPESTATUS[0]}
((status == 0)) || grep -vE '^ *(=== (RUN|PAUSE|CONT)|--- PASS)' "$log"
exit "$status"
