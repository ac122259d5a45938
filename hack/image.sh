#!/usr/bin/env bash
# Builds and moves images, with docker where an engine runs and otherwise with buildah.
# IMAGE_TOOL chooses one outright, and GOARCH names an architecture other than this machine's.
set -euo pipefail
cd "$(dirname "$0")/.."

die() { echo "image.sh: $*" >&2 && exit 1; }

tool=${IMAGE_TOOL:-$(docker info &>/dev/null && echo docker || echo buildah)}
command -v "$tool" >/dev/null || die "$tool is not installed: images need a running Docker engine or buildah"

export CGO_ENABLED=0 GOOS=linux
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
umask 022 # the image's user does not own the binaries

build() { "$tool" build --quiet --platform "linux/$(go env GOARCH)" "$@"; }

case ${1:-} in
  build)
    mkdir -p "$stage"/out/{bin,data}
    go build -ldflags "-s -w -X main.version=${VERSION:-dev}" -o "$stage/out/bin/" ./cmd/millrace ./cmd/millrace-operator
    build --tag "$2" --build-context build="$stage" .
    ;;
  build-client)
    go build -C test -ldflags '-s -w' -o "$stage/client" ./e2e/client
    build --tag "$2" --file test/e2e/client/Dockerfile "$stage"
    ;;
  save)
    rm -f "$3" # buildah will not overwrite it
    if [[ $tool == docker ]]; then
      docker save --output "$3" "$2"
    else
      buildah push --quiet "$2" "docker-archive:$3:$2"
    fi
    ;;
  tag) "$tool" tag "$2" "$3" ;;
  push) "$tool" push "$2" ;;
  *) die "usage: image.sh build IMAGE | build-client IMAGE | save IMAGE TAR | tag IMAGE NEW | push IMAGE" ;;
esac
