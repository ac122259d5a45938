package manual

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/markdown"
)

func TestEveryLinkResolves(t *testing.T) {
	for _, path := range slices.Concat(glob(t, checkout, "*.md"), glob(t, checkout, "docs/*.md"), glob(t, checkout, "hack/*/*.md")) {
		for _, link := range read(t, path).Links {
			assert.NoError(t, follow(path, link), "%s links to %s", path, link)
		}
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	listed := read(t, checkout, "docs/README.md").Links
	for _, path := range glob(t, checkout, "docs/*.md") {
		if name := filepath.Base(path); name != "README.md" {
			assert.True(t, slices.Contains(listed, name), "docs/README.md needs a row for %s", name)
		}
	}
}

func TestFollow(t *testing.T) {
	page := filepath.Join(t.TempDir(), "page.md")
	require.NoError(t, os.WriteFile(page, []byte("# CAT's `URL`s\n## Limits\n## Limits\n```sh\n# comment\n```\n"), 0o600))
	for link, resolves := range map[string]bool{
		"page.md": true, "#cats-urls": true, "page.md#limits-1": true, "https://example.com/#any": true,
		"other.md": false, "#limits-2": false, "#comment": false, "page.md#Limits": false,
	} {
		assert.Equal(t, resolves, follow(page, link) == nil, link)
	}
}

// follow checks a link to a file of the project. It takes one to another host on trust.
func follow(from, link string) error {
	target, err := url.Parse(link)
	if err != nil || target.IsAbs() {
		return err
	}
	path := from
	if target.Path != "" {
		path = filepath.Join(filepath.Dir(from), target.Path)
	}
	if _, err := os.Stat(path); err != nil || target.Fragment == "" {
		return err
	}
	page, err := markdown.Read(path)
	if err == nil && !slices.Contains(page.Anchors, target.Fragment) {
		err = fmt.Errorf("it has no such heading, only %v", page.Anchors)
	}
	return err
}
