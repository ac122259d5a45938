// Package build says how the running program was built.
package build

import "runtime/debug"

// Version returns the version that the linker set or, as after `go install`, the module's.
func Version(linked string) string {
	if linked != "" {
		return linked
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
