package catreport

import (
	"cmp"
	"encoding/json"
	"encoding/xml"
	"io"
	"strconv"
	"time"

	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/web/api"
)

// Ask answers a query, or reports that it could not.
type Ask func(monitor.Query) (api.Report, bool)

// Document is a download.
type Document struct {
	XMLName       xml.Name    `json:"-"`
	Report        *report     `json:"report"`
	AllStatistics *statistics `json:"allStatistics,omitempty" xml:"-"`

	asJSON bool
}

type report struct {
	XMLName   xml.Name `json:"-"`
	Domain    string   `json:"domain" xml:"domain,attr"`
	StartTime string   `json:"startTime" xml:"startTime,attr"`
	EndTime   string   `json:"endTime" xml:"endTime,attr"`
	// Partial, which CAT does not have, says why the report lacks data.
	Partial  string          `json:"partial,omitempty" xml:"partial,attr,omitempty"`
	IPs      []string        `json:"ips" xml:"ip"`
	Machines keyed[*machine] `json:"machines" xml:"machine"`
}

type machine struct {
	IP       string         `json:"ip" xml:"ip,attr"`
	Types    keyed[*tally]  `json:"types,omitzero" xml:"type"`
	Entities keyed[*entity] `json:"entities,omitzero" xml:"entity"`
}

func (m *machine) key() string { return m.IP }

// keyed children are a list in XML, and an object in JSON.
type keyed[T interface{ key() string }] []T

func (list keyed[T]) MarshalJSON() ([]byte, error) {
	object := make(map[string]T, len(list))
	for _, child := range list {
		object[child.key()] = child
	}
	return json.Marshal(object)
}

// decimal writes a number as CAT does. The empty json.Number stands for none.
func decimal(v float64) json.Number { return json.Number(strconv.FormatFloat(v, 'f', 2, 64)) }

// Build asks for the reports that the download is made of.
func (r *Request) Build(ask Ask) (*Document, bool) {
	q := r.query
	doc := &report{XMLName: xml.Name{Local: q.Analyzer + "-report"}, Domain: q.Domain, IPs: []string{}}
	failed := false
	view := func(name string, v analyzer.View) (answer api.Report) {
		if !failed {
			var ok bool
			answer, ok = ask(monitor.Query{Analyzer: name, Domain: q.Domain, From: q.From, To: q.To, View: v})
			failed, doc.Partial = !ok, cmp.Or(doc.Partial, answer.PartialReason)
		}
		return answer
	}
	d := &Document{XMLName: xml.Name{Local: q.Analyzer}, Report: doc, asJSON: r.asJSON}
	m := &machine{IP: cmp.Or(q.View.Machine, allMachines)}

	q.View.ByMinute, q.View.ByDuration, q.View.ByDetail = r.hourly, true, true
	names := view(q.Analyzer, q.View)
	if q.Analyzer == analyzer.Problem.Name {
		m.Entities, d.AllStatistics = r.entities(names.Rows), r.statistics(names.Rows)
	} else {
		m.Types = r.types(view(q.Analyzer, analyzer.View{Type: q.View.Type, Machine: q.View.Machine, TypesOnly: true}), names.Rows)
	}
	for _, row := range view(analyzer.State.Name, analyzer.View{Type: analyzer.StateTrees, TypesOnly: true, ByMachine: true}).Rows {
		doc.IPs = append(doc.IPs, row.Machine)
	}
	zone := r.now.Location()
	doc.StartTime, doc.EndTime = names.From.In(zone).Format(time.DateTime), names.To.Add(-time.Second).In(zone).Format(time.DateTime)
	doc.Machines = keyed[*machine]{m}
	return d, !failed
}

// ContentType returns the type of what Write writes.
func (d *Document) ContentType() string {
	if d.asJSON {
		return "application/json; charset=utf-8"
	}
	return "text/xml; charset=utf-8"
}

// Write writes the document in the format that was asked for.
func (d *Document) Write(w io.Writer) error {
	if d.asJSON {
		return json.NewEncoder(w).Encode(d)
	}
	if _, err := io.WriteString(w, xml.Header); err != nil {
		return err
	}
	encoder := xml.NewEncoder(w)
	encoder.Indent("", "   ")
	return encoder.Encode(d)
}

// minuteOf returns the minute of the hour, in the policy's zone.
func (r *Request) minuteOf(m api.Minute) int { return m.Start.In(r.now.Location()).Minute() }
