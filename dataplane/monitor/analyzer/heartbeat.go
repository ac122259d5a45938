package analyzer

import (
	"bytes"
	"encoding/xml"
	"io"
	"strconv"
	"strings"

	"github.com/millrace/millrace/dataplane/way"
)

// Heartbeat keeps the readings that each client sends once a minute. The type is the
// extension, such as jvm.memory, and the name is the reading.
var Heartbeat = &Analyzer{
	Name:  "heartbeat",
	Wants: Heartbeats,
	Keeps: Values,
	Analyze: func(in *Input) {
		in.Each(Heartbeats, func(_ int, n *Node) {
			if bytes.EqualFold(n.Type, []byte("Heartbeat")) {
				readStatus(in, n)
			}
		})
	},
}

// readStatus counts the readings in a heartbeat's data, up to any damage:
//
//	<status> <extension id=""> <extensionDetail id="" value=""/> ...
func readStatus(in *Input, n *Node) {
	way.Give()
	decoder := xml.NewDecoder(bytes.NewReader(n.Data))
	decoder.Strict = false
	// Clients write UTF-8, whatever they declare.
	decoder.CharsetReader = func(_ string, text io.Reader) (io.Reader, error) { return text, nil }
	var extension []byte
	for {
		token, err := decoder.RawToken()
		if err != nil {
			return
		}
		switch element, _ := token.(xml.StartElement); element.Name.Local {
		case "extension":
			extension = []byte(attribute(element, "id"))
		case "extensionDetail":
			if value, err := strconv.ParseFloat(strings.TrimSpace(attribute(element, "value")), 64); err == nil && isAmount(value) {
				e := in.Blank(n.UnixMilli, extension, []byte(attribute(element, "id")))
				e.Count, e.Value = 1, value
				in.Count(e)
			}
		}
	}
}

func attribute(element xml.StartElement, name string) string {
	for _, a := range element.Attr {
		if a.Name.Local == name {
			return a.Value
		}
	}
	return ""
}
