package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/width"
)

// The measures of a graph, in pixels.
const (
	nodeWidth, nodeHeight = 150, 44
	layerGap, nodeGap     = 84, 16
	// labelColumns is how many narrow characters fit in a node.
	labelColumns = 18
	// troubledShare of failed calls colours an edge.
	troubledShare = 0.01
)

type graphView struct {
	Width, Height         int
	NodeWidth, NodeHeight int
	Nodes                 []*graphNode
	Edges                 []graphEdge
}

// graphNode is a party or, without a Kind, a place where an edge passes through a layer.
type graphNode struct {
	X, Y                    int
	Kind, Name, Label, Href string
	Current                 bool

	layer      int
	next, near []*graphNode
}

type graphEdge struct {
	Path, Tip string
	Tone      tone
}

func (n *graphNode) height() int {
	if n.Kind == "" {
		return 0
	}
	return nodeHeight
}

func (n *graphNode) middle() int { return n.Y + n.height()/2 }

// layOut puts callers to the left of what they call, in layers.
func layOut(dependencies []dependency, current string, href func(party) string) *graphView {
	g, nodes := &graphView{NodeWidth: nodeWidth, NodeHeight: nodeHeight}, map[party]*graphNode{}
	for _, d := range dependencies {
		for _, p := range []party{d.from, d.to} {
			if nodes[p] == nil {
				nodes[p] = &graphNode{Kind: p.kind, Name: p.name, Label: shorten(p.name), Href: href(p), Current: p == party{serviceKind, current}}
				g.Nodes = append(g.Nodes, nodes[p])
			}
		}
		nodes[d.from].next = append(nodes[d.from].next, nodes[d.to])
	}
	layers := layersOf(g.Nodes)

	routes := make([][]*graphNode, len(dependencies))
	for i, d := range dependencies {
		from, to := nodes[d.from], nodes[d.to]
		route, direction := []*graphNode{from}, cmp.Compare(to.layer, from.layer)
		for layer := from.layer + direction; layer != to.layer; layer += direction {
			passage := &graphNode{layer: layer}
			route, layers[layer] = append(route, passage), append(layers[layer], passage)
		}
		routes[i] = append(route, to)
		for j, n := range routes[i][1:] {
			n.near, route[j].near = append(n.near, route[j]), append(route[j].near, n)
		}
	}
	g.place(layers)
	for i, d := range dependencies {
		failed := quotient(failuresOf(*d.calls), countOf(*d.calls))
		g.Edges = append(g.Edges, graphEdge{
			Path: pathOf(routes[i]), Tone: bad.when(failed >= troubledShare),
			Tip: fmt.Sprintf("%s → %s\n%s, %s failed", d.from.name, d.to.name, counted(d.calls.Count, "call"), percent(failed)),
		})
	}
	return g
}

// layersOf puts each node one past the last that leads to it. Edges that close a cycle do not count.
func layersOf(nodes []*graphNode) (layers [][]*graphNode) {
	var finished []*graphNode
	seen := map[*graphNode]bool{}
	var visit func(*graphNode)
	visit = func(n *graphNode) {
		if !seen[n] {
			seen[n] = true
			for _, next := range n.next {
				visit(next)
			}
			finished = append(finished, n)
		}
	}
	for _, n := range nodes {
		visit(n)
	}
	for i, n := range slices.Backward(finished) {
		for _, next := range n.next {
			if slices.Contains(finished[:i], next) {
				next.layer = max(next.layer, n.layer+1)
			}
		}
		if n.layer == len(layers) {
			layers = append(layers, nil)
		}
		layers[n.layer] = append(layers[n.layer], n)
	}
	return layers
}

// place sorts each layer by where its nodes' neighbours are, a few times over, which untangles most edges.
func (g *graphView) place(layers [][]*graphNode) {
	extent := func(layer []*graphNode) (height int) {
		for _, n := range layer {
			height += n.height() + nodeGap
		}
		return height
	}
	for _, layer := range layers {
		g.Height = max(g.Height, extent(layer)+nodeGap)
	}
	g.Width = len(layers)*(nodeWidth+layerGap) - layerGap + 2*nodeGap
	const sweeps = 7
	for sweep := range sweeps {
		for i := range layers {
			side := -1
			if sweep%2 == 1 {
				i, side = len(layers)-1-i, 1
			}
			pull := map[*graphNode]int{}
			for _, n := range layers[i] {
				var sum, count int
				for _, other := range n.near {
					if other.layer == i+side {
						sum, count = sum+other.middle(), count+1
					}
				}
				if pull[n] = n.middle(); count > 0 {
					pull[n] = sum / count
				}
			}
			slices.SortStableFunc(layers[i], func(a, b *graphNode) int { return cmp.Compare(pull[a], pull[b]) })
			y := (g.Height - extent(layers[i]) + nodeGap) / 2
			for _, n := range layers[i] {
				n.X, n.Y = nodeGap+i*(nodeWidth+layerGap), y
				y += n.height() + nodeGap
			}
		}
	}
}

// pathOf joins the nodes of a route with curves.
func pathOf(route []*graphNode) string {
	first, last := route[0], route[len(route)-1]
	if first == last {
		return fmt.Sprintf("M%d %d c0 -18 30 -18 30 0", first.X+nodeWidth/2-15, first.Y)
	}
	// An edge that leads back runs from left sides to right sides, a little lower.
	leave, enter, drop := nodeWidth, 0, 0
	if last.layer < first.layer {
		leave, enter, drop = 0, nodeWidth, 8
	}
	var path strings.Builder
	fmt.Fprintf(&path, "M%d %d", first.X+leave, first.middle()+drop)
	for i, to := range route[1:] {
		half := (route[i].X + leave + to.X + enter) / 2
		fmt.Fprintf(&path, " C%d %d %d %d %d %d", half, route[i].middle()+drop, half, to.middle()+drop, to.X+enter, to.middle()+drop)
		if to != last {
			fmt.Fprintf(&path, " H%d", to.X+leave)
		}
	}
	return path.String()
}

// shorten cuts a name to a node's width, in which a Chinese character takes two columns.
func shorten(name string) string {
	columns := 0
	for i, r := range name {
		if columns++; width.LookupRune(r).Kind() == width.EastAsianWide {
			columns++
		}
		if columns > labelColumns {
			return name[:i] + "…"
		}
	}
	return name
}
