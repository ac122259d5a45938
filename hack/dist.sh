#!/usr/bin/env bash
# Makes the files of a release in DIST. `make dist` and `make chart` set the variables.
set -euo pipefail
cd "$(dirname "$0")/.."

die() { echo "dist.sh: $*" >&2 && exit 1; }

mkdir -p "$DIST"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
umask 022

# The operator is left out, since it runs from the image.
archive() {
  [[ $1 == */* ]] || die "PLATFORMS has $1, where it needs OS/ARCH, such as linux/amd64"
  local name=millrace_${VERSION#v}_${1/\//_}
  # shellcheck disable=SC2086 # DIST_FLAGS is a list
  GOOS=${1%/*} GOARCH=${1#*/} go build $DIST_FLAGS -ldflags "-s -w -X main.version=$VERSION" -o "$stage/$name/" ./cmd/millrace
  cp -R LICENSE README.md docs "$stage/$name"
  tar -C "$stage" -czf "$DIST/$name.tar.gz" "$name"
}

# The chart takes the version of a release tag, and otherwise keeps its own.
chart() {
  local flags=(--app-version "$VERSION" --destination "$DIST")
  [[ $VERSION != v[0-9]*.*.* ]] || flags+=(--version "${VERSION#v}")
  cp -R charts/millrace LICENSE "$stage"
  mv "$stage/LICENSE" "$stage/millrace"
  sed "s|^image: .*|image: $IMAGE|" charts/millrace/values.yaml >"$stage/millrace/values.yaml"
  rm -f "$DIST"/millrace-*.tgz "$DIST/SHA256SUMS"
  "$HELM" package "${flags[@]}" "$stage/millrace"
}

case ${1:-} in
  chart) chart ;;
  all)
    rm -f "$DIST"/millrace_*.tar.gz
    for platform in $PLATFORMS; do archive "$platform"; done
    chart
    cd "$DIST"
    shasum -a 256 millrace_*.tar.gz millrace-*.tgz | tee SHA256SUMS
    ;;
  *) die "usage: dist.sh all | chart" ;;
esac
