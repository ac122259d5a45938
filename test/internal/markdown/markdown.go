// Package markdown reads the links, anchors and commands of the manual's pages.
package markdown

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

// Page is what tests need of one file.
type Page struct {
	// Links holds the destinations of links and images.
	Links []string
	// Anchors holds the fragment that GitHub gives each heading.
	Anchors []string
	// Commands holds each line of the sh blocks, by the anchor of the heading above it.
	Commands map[string][]string
}

var notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)

// Read parses the file at path.
func Read(path string) (Page, error) {
	source, err := os.ReadFile(path)
	if err != nil {
		return Page{}, err
	}
	page := Page{Commands: map[string][]string{}}
	var section string
	root := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	err = ast.Walk(root, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.Link:
			page.Links = append(page.Links, string(node.Destination))
		case *ast.Image:
			page.Links = append(page.Links, string(node.Destination))
		case *ast.Heading:
			section = page.addAnchor(plain(node, source))
		case *ast.FencedCodeBlock:
			if string(node.Language(source)) == "sh" {
				script := strings.TrimSpace(string(node.Lines().Value(source)))
				page.Commands[section] = append(page.Commands[section], strings.Split(script, "\n")...)
			}
		}
		return ast.WalkContinue, nil
	})
	return page, err
}

func (p *Page) addAnchor(heading string) string {
	base := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	anchor := base
	for i := 1; slices.Contains(p.Anchors, anchor); i++ {
		anchor = fmt.Sprintf("%s-%d", base, i)
	}
	p.Anchors = append(p.Anchors, anchor)
	return anchor
}

// plain returns a node's text without its markup.
func plain(node ast.Node, source []byte) string {
	if leaf, ok := node.(*ast.Text); ok {
		return string(leaf.Value(source))
	}
	var all strings.Builder
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		all.WriteString(plain(child, source))
	}
	return all.String()
}
