#!/usr/bin/env bash
# Generates deep copies, CRDs and RBAC from the markers in api/ and controllers/, the reference
# from the CRDs, and the rest of config/ from the chart.
# usage: generate.sh CONTROLLER_GEN HELM write|check
set -euo pipefail
cd "$(dirname "$0")/.."

controller_gen=$1 helm=$2 mode=$3
deepcopy=api/v1alpha1/zz_generated.deepcopy.go crds=config/crd/bases manager=config/manager/operator.yaml reference=docs/reference.md
chart=charts/millrace/generated # Helm reads nothing outside the chart

out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
# The "dangerous" type is float64, for sampling rates and alert thresholds.
"$controller_gen" object crd:allowDangerousTypes=true rbac:roleName=millrace-operator paths=./api/... paths=./controllers/... \
  output:object:dir="$out/${deepcopy%/*}" output:crd:dir="$out/$crds" output:rbac:dir="$out/$chart"
cp "$out/$crds"/* "$out/$chart"

mkdir -p "$out/${manager%/*}" "$out/${reference%/*}"
go run ./hack/reference "$out/$crds"/* >"$out/$reference"
cp -R charts/millrace/{Chart.yaml,values.yaml,templates} "$out/charts/millrace"
"$helm" template millrace "$out/charts/millrace" --namespace millrace-system --kube-version 1.34.0 --set crds.install=false |
  grep -Ev '^ *(helm.sh/chart|app.kubernetes.io/(instance|managed-by)):' >"$out/$manager"

for path in $deepcopy $crds $chart $manager $reference; do
  if [[ $mode == write ]]; then
    rm -rf "$path"
    mkdir -p "${path%/*}"
    cp -R "$out/$path" "$path"
  elif ! diff -ru "$path" "$out/$path"; then
    echo "$path is out of date: run make generate" >&2
    exit 1
  fi
done
