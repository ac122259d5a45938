// Command reference prints docs/reference.md from the CRDs in the named files.
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

type crd struct {
	Spec struct {
		Names struct {
			Kind       string
			ShortNames []string `yaml:"shortNames"`
		}
		Versions []struct {
			Schema struct {
				Root schema `yaml:"openAPIV3Schema"`
			}
		}
	}
}

type schema struct {
	Description, Type string
	Default           any
	Enum, Required    []string
	Items             *schema
	Properties        map[string]schema
	Rules             []struct{ Message string } `yaml:"x-kubernetes-validations"`
}

// borrowed fields have Kubernetes' own types, whose insides are its to describe.
var borrowed = []string{"affinity", "resources", "tolerations", "topologySpreadConstraints", "imagePullSecrets", "conditions", "clients", "http"}

var cell = strings.NewReplacer("\n", " ", "|", `\|`, "*", `\*`, "<", "&lt;")

func main() {
	fmt.Print("# CRD reference\n\nThe kinds of `millrace.dev/v1alpha1`. `make generate` writes this page from the CRDs.\n")
	for _, path := range os.Args[1:] {
		var c crd
		file, err := os.ReadFile(path) //nolint:gosec // The caller names it.
		if err := cmp.Or(err, yaml.Unmarshal(file, &c)); err != nil {
			log.Fatal(err)
		}
		names, root := c.Spec.Names, c.Spec.Versions[0].Schema.Root
		fmt.Printf("\n## %s\n\n%s\n\nIts short name is `%s`.\n", names.Kind, root.Description, names.ShortNames[0])
		fmt.Print("\n| Field | Type | Default | Meaning | Refused with |\n|---|---|---|---|---|\n")
		printField("metadata.name", schema{Type: "string", Rules: root.Rules}, true)
		printField("spec", root.Properties["spec"], false)
		printField("status", root.Properties["status"], false)
	}
}

func printField(path string, s schema, required bool) {
	kind, inner, innerPath := cmp.Or(s.Type, "quantity"), s, path
	if s.Items != nil {
		kind, inner, innerPath = "list of "+s.Items.Type+"s", *s.Items, path+"[]"
		s.Rules = append(s.Rules, inner.Rules...)
	}
	if len(inner.Enum) > 0 {
		kind += ": " + strings.Join(inner.Enum, ", ")
	}
	var byDefault string
	if text, _ := json.Marshal(s.Default); required { // it came from JSON
		byDefault = "required"
	} else if s.Default != nil && string(text) != "{}" {
		byDefault = "`" + string(text) + "`"
	}
	var refusals []string
	for _, rule := range s.Rules {
		refusals = append(refusals, rule.Message)
	}
	fmt.Printf("| `%s` | %s | %s | %s | %s |\n", path, kind, byDefault, cell.Replace(s.Description), cell.Replace(strings.Join(refusals, " / ")))
	if slices.Contains(borrowed, path[strings.LastIndexByte(path, '.')+1:]) {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(inner.Properties)) {
		printField(innerPath+"."+name, inner.Properties[name], slices.Contains(inner.Required, name))
	}
}
