package monitor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/dataplane/monitor/analyzer"
	"github.com/millrace/millrace/dataplane/monitor/field"
	"github.com/millrace/millrace/dataplane/web/api"
)

// An encoded Result travels between shards. Numbers are varints, times are Unix
// milliseconds, and the other fields are led by their length:
//
//	version (1 byte) | from | to | sealed (0 or 1) | why it is partial | for each domain: name | table
const resultVersion = 1

// maxAnswerBytes bounds the memory of an answer.
const maxAnswerBytes = 96 << 20

var errResult = errors.New("the bytes are not a result that this release can read")

// Result is the answer to a Query in the form that still merges. It is for one
// goroutine at a time.
type Result struct {
	query    Query
	analyzer *analyzer.Analyzer
	covered  interval
	sealed   bool
	reasons  []string
	missing  []string
	tables   map[string]*analyzer.Table // by domain
	bytes    int

	inherited []Share
}

func newResult(q Query, a *analyzer.Analyzer, covered interval, sealed bool) *Result {
	return &Result{query: q, analyzer: a, covered: covered, sealed: sealed, tables: map[string]*analyzer.Table{}}
}

func (r *Result) table(domain string) *analyzer.Table {
	table := r.tables[domain]
	if table == nil {
		table = r.analyzer.NewReport(r.query.View)
		r.tables[domain] = table
	}
	return table
}

// add merges an encoded table of a domain.
func (r *Result) add(domain string, encoded []byte) error {
	if among := r.query.Among; len(among) > 0 && !among.Match(domain) {
		return nil
	}
	table := r.table(domain)
	before := table.Size()
	_, err := table.Merge(encoded)
	if r.bytes += table.Size() - before; r.bytes > maxAnswerBytes {
		return ErrAnswerTooLarge
	}
	return err
}

// Encode appends the result to dst.
func (r *Result) Encode(dst []byte) []byte {
	var sealed byte
	if r.sealed {
		sealed = 1
	}
	dst = binary.AppendUvarint(binary.AppendUvarint(append(dst, resultVersion), uint64(r.covered.start)), uint64(r.covered.end))
	dst = field.AppendBytes(append(dst, sealed), strings.Join(r.reasons, "; "))
	var table []byte
	for domain := range r.tables {
		table = r.tables[domain].Encode(table[:0], true)
		dst = field.AppendBytes(field.AppendBytes(dst, domain), table)
	}
	return dst
}

// Merge adds another shard's encoded result of the same query. After an error the
// result holds a part of it, and must not be shown as whole.
func (r *Result) Merge(shard string, encoded []byte) error {
	in := field.NewReader(encoded)
	known := in.Skip(resultVersion)
	from, to, sealed, reason := int64(in.Uvarint()), int64(in.Uvarint()), in.Byte() == 1, in.Bytes()
	if !known || in.Failed() {
		return errResult
	}
	r.covered = interval{start: min(r.covered.start, from), end: max(r.covered.end, to)}
	r.sealed = r.sealed && sealed
	if len(reason) > 0 {
		r.reasons = append(r.reasons, fmt.Sprintf("on %s, %s", shard, reason))
	}
	for in.More() {
		domain, table := in.Bytes(), in.Bytes()
		if in.Failed() {
			return errResult
		}
		r.table(string(domain)).End()
		if err := r.add(string(domain), table); err != nil {
			return err
		}
	}
	return nil
}

// Inherited returns the shares of other monitors that a result of Local includes.
func (r *Result) Inherited() []Share { return r.inherited }

// Clear drops the counts, for a result that another includes.
func (r *Result) Clear() {
	clear(r.tables)
	r.bytes, r.reasons = 0, nil
}

// Missing marks the result as partial for want of a shard.
func (r *Result) Missing(shard string, cause error) {
	r.missing = append(r.missing, shard)
	r.reasons = append(r.reasons, fmt.Sprintf("%s did not answer: %v", shard, cause))
}

// Report renders the result's rows.
func (r *Result) Report() api.Report {
	var total int
	for _, table := range r.tables {
		total += table.Len()
	}
	report := api.Report{Analyzer: r.query.Analyzer, Domain: r.query.Domain, Rows: make([]api.Row, 0, total), Coverage: api.Coverage{
		From: utc(r.covered.start), To: utc(r.covered.end), Sealed: r.sealed,
		Partial: len(r.reasons) > 0, PartialReason: strings.Join(r.reasons, "; "), MissingShards: r.missing,
	}}
	for _, domain := range slices.Sorted(maps.Keys(r.tables)) {
		first := len(report.Rows)
		report.Rows = r.tables[domain].AppendRows(report.Rows)
		for i := first; r.query.Domain == "" && i < len(report.Rows); i++ {
			report.Rows[i].Domain = domain
		}
	}
	return report
}
