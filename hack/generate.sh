#!/usr/bin/env bash
# Generates deep copies, CRDs and RBAC from the markers in api/ and controllers/.
# usage: generate.sh CONTROLLER_GEN write|check
set -euo pipefail
cd "$(dirname "$0")/.."

controller_gen=$1 mode=$2
deepcopy=api/v1alpha1/zz_generated.deepcopy.go crds=config/crd/bases role=config/rbac/role.yaml
chart=charts/millrace/generated # Helm reads nothing outside the chart

out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
# The "dangerous" type is float64, for sampling rates and alert thresholds.
"$controller_gen" object crd:allowDangerousTypes=true rbac:roleName=millrace-operator paths=./api/... paths=./controllers/... \
  output:object:dir="$out/${deepcopy%/*}" output:crd:dir="$out/$crds" output:rbac:dir="$out/${role%/*}"
mkdir -p "$out/$chart"
cp "$out/$crds"/* "$out/$role" "$out/$chart"

for path in $deepcopy $crds $role $chart; do
  if [[ $mode == write ]]; then
    rm -rf "$path"
    mkdir -p "${path%/*}"
    cp -R "$out/$path" "$path"
  elif ! diff -ru "$path" "$out/$path"; then
    echo "$path is out of date: run make generate" >&2
    exit 1
  fi
done
