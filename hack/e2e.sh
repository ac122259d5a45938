#!/usr/bin/env bash
# Runs test/e2e with freshly built images: on the cluster of the kubectl context named by
# E2E_CONTEXT, or else on a new lab cluster, which is taken down afterwards.
# E2E_KEEP=1 leaves the lab up, and uses one that is. E2E_RUN chooses steps, as in broker/partition.
# usage: e2e.sh IMAGE
set -euo pipefail
cd "$(dirname "$0")/.."

lab=$PWD/hack/lab/cluster.sh
work=$PWD/bin/e2e
export E2E_IMAGE=$1-e2e E2E_NEXT_IMAGE=$1-e2e-next E2E_CLIENT_IMAGE=$1-e2e-client
mkdir -p "$work"

die() { echo "e2e.sh: $*" >&2 && exit 1; }

[[ ${1##*/} == *:* ]] || die "IMAGE needs a tag, as in $1:dev"
if [[ -z ${E2E_CONTEXT:-} ]]; then
  ((EUID == 0)) || die "the lab cluster needs root; to use another cluster, name it: make e2e E2E_CONTEXT=kind-kind"
  "$lab" install
  # The lab starts while the images are built.
  if [[ -z ${E2E_KEEP:-} ]]; then
    ! "$lab" exec true 2>/dev/null || die "a lab is up already: take it down, or set E2E_KEEP=1"
    trap 'wait; "$lab" down' EXIT
  fi
  ("$lab" exec true 2>/dev/null || "$lab" up) &
  starting=$!
fi

hack/image.sh build "$E2E_IMAGE"
hack/image.sh tag "$E2E_IMAGE" "$E2E_NEXT_IMAGE"
hack/image.sh build-client "$E2E_CLIENT_IMAGE"
export E2E_DIST=$work/dist
make --no-print-directory chart IMAGE="$E2E_IMAGE" DIST="$E2E_DIST"
go test -C test -c -o "$work/e2e.test" ./e2e # here, since the lab has no route out

images=("$E2E_IMAGE" "$E2E_NEXT_IMAGE" "$E2E_CLIENT_IMAGE")

# load CMD...: hands each image to CMD as a tar file.
load() {
  local image
  for image in "${images[@]}"; do
    hack/image.sh save "$image" "$work/image.tar"
    "$@" "$work/image.tar"
  done
}

runner=(env)
case ${E2E_CONTEXT:-} in
  '')
    wait "$starting"
    load "$lab" load
    E2E_CONTEXT=$("$lab" exec kubectl config current-context)
    runner=("$lab" exec env E2E_LAB=1)
    ;;
  kind-*) load kind load image-archive --name "${E2E_CONTEXT#kind-}" ;;
  *)
    [[ $1 != localhost/* ]] || die "set IMAGE to a name in a registry that $E2E_CONTEXT can pull from"
    for image in "${images[@]}"; do hack/image.sh push "$image"; done
    export E2E_PULL_POLICY=Always # nodes may hold these tags from an earlier run
    ;;
esac

export E2E_CONTEXT
cd test/e2e
"${runner[@]}" "$work/e2e.test" -test.v -test.timeout 20m -test.run "TestInstallation${E2E_RUN:+/$E2E_RUN}"
