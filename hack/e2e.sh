#!/usr/bin/env bash
# Runs test/e2e with freshly built images: on the cluster of the kubectl context named by
# E2E_CONTEXT, or else on a new lab cluster, which is taken down afterwards.
# usage: e2e.sh IMAGE
set -euo pipefail
cd "$(dirname "$0")/.."

lab=$PWD/hack/lab/cluster.sh
work=$PWD/bin/e2e
export E2E_IMAGE=$1-e2e E2E_CLIENT_IMAGE=$1-e2e-client
mkdir -p "$work"

die() { echo "e2e.sh: $*" >&2 && exit 1; }

[[ ${1##*/} == *:* ]] || die "IMAGE needs a tag, as in $1:dev"
if [[ -z ${E2E_CONTEXT:-} ]]; then
  ((EUID == 0)) || die "the lab cluster needs root; to use another cluster, name it: make e2e E2E_CONTEXT=kind-kind"
  "$lab" install
fi

hack/image.sh build "$E2E_IMAGE"
hack/image.sh build-client "$E2E_CLIENT_IMAGE"
export E2E_DIST=$work/dist
make --no-print-directory chart IMAGE="$E2E_IMAGE" DIST="$E2E_DIST"
go test -C test -c -o "$work/e2e.test" ./e2e # here, since the lab has no route out

# load CMD...: hands each image to CMD as a tar file.
load() {
  local image
  for image in "$E2E_IMAGE" "$E2E_CLIENT_IMAGE"; do
    hack/image.sh save "$image" "$work/image.tar"
    "$@" "$work/image.tar"
  done
}

runner=(env)
case ${E2E_CONTEXT:-} in
  '')
    "$lab" up
    trap '"$lab" down' EXIT
    load "$lab" load
    E2E_CONTEXT=$("$lab" exec kubectl config current-context)
    runner=("$lab" exec)
    ;;
  kind-*) load kind load image-archive --name "${E2E_CONTEXT#kind-}" ;;
  *)
    [[ $1 != localhost/* ]] || die "set IMAGE to a name in a registry that $E2E_CONTEXT can pull from"
    hack/image.sh push "$E2E_IMAGE"
    hack/image.sh push "$E2E_CLIENT_IMAGE"
    export E2E_PULL_POLICY=Always # nodes may hold these tags from an earlier run
    ;;
esac

export E2E_CONTEXT
cd test/e2e
"${runner[@]}" "$work/e2e.test" -test.v -test.timeout 15m
