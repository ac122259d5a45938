// Package need handles tests whose prerequisites are missing.
package need

import (
	"fmt"
	"os"
	"testing"
)

// Met ends the test if err, the outcome of checking for what, is not nil: with a
// failure when CI=true, and otherwise with a skip noted on standard error.
func Met(t testing.TB, what string, err error) {
	t.Helper()
	if err == nil {
		return
	}
	if os.Getenv("CI") == "true" {
		t.Fatalf("needs %s: %v", what, err)
	}
	fmt.Fprintf(os.Stderr, "SKIPPED %s: needs %s: %v\n", t.Name(), what, err)
	t.SkipNow()
}
