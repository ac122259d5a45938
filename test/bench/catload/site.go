// Package catload makes the traffic of a site full of CAT clients, and the loop that a
// monitor's speed is measured against.
package catload

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"
)

// Site says how varied the traffic is.
type Site struct {
	// Each of the Domains runs on Machines, and has Names kinds of request, a quarter as
	// many SQL statements, and a tenth as many remote methods. The nth has 1/n of the first one's calls.
	Domains, Machines, Names int
	Shape                    Shape
}

// Tally is how much a domain has sent for each analyzer's report.
type Tally map[string]int64

// Traffic makes the frames of a site. It is for one goroutine.
type Traffic struct {
	Site
	// Frames and Bytes count what has been made. Bytes includes each frame's length.
	Frames, Bytes int64

	domains []*domain
	senders []*sender
	// Drawing from tables keeps the generator faster than the server.
	ranks   []int
	factors []float64
	random  *rand.PCG

	// These belong to the frame that is being written.
	out, scratch []byte
	now          time.Time
	fields       [10][]byte
	nodes        [3]node
	nt1          nt1
	pt1          pt1
}

type domain struct {
	number                      int
	name, database              []byte
	urls, statements, methods   [][]byte
	machines                    []*sender
	transactions, events        int64
	heartbeatReadings, measures int64
}

type sender struct {
	domain                      *domain
	ip, address, host, idPrefix []byte
	lastID                      []byte
	number                      int64
}

const tableLength = 1 << 16

// NewTraffic returns the same traffic for the same site, apart from its times.
func NewTraffic(site Site) *Traffic {
	t := &Traffic{Site: site, random: rand.NewPCG(1, 1)}
	random := rand.New(t.random)
	for range tableLength {
		rank := int(math.Pow(float64(site.Names+1), random.Float64())) - 1
		t.ranks, t.factors = append(t.ranks, rank), append(t.factors, math.Exp(0.7*random.NormFloat64()))
	}
	for n := range site.Domains {
		t.domains = append(t.domains, t.newDomain(n))
	}
	return t
}

var (
	nouns = []string{"order", "cart", "user", "coupon", "payment", "stock", "review", "address", "invoice", "search", "parcel"}
	verbs = []string{"list", "detail", "create", "update", "cancel", "count", "export"}
)

func (t *Traffic) newDomain(n int) *domain {
	d := &domain{number: n, name: fmt.Appendf(nil, "%s-service-%d", nouns[n%len(nouns)], n)}
	d.database = fmt.Appendf(nil, "jdbc:mysql://10.200.%d.%d:3306/%s", n/250, n%250, nouns[n%len(nouns)])
	for i := range t.Names {
		noun, verb := nouns[(n+i)%len(nouns)], verbs[i%len(verbs)]
		d.urls = append(d.urls, fmt.Appendf(nil, "/api/%s/%s-v%d", noun, verb, i))
		if i%4 == 0 {
			d.statements = append(d.statements, fmt.Appendf(nil, "%sMapper.%s%d", noun, verb, i))
		}
		if i%10 == 0 {
			d.methods = append(d.methods, fmt.Appendf(nil, "%sService:%s%d", noun, verb, i))
		}
	}
	for range t.Machines {
		m := len(t.senders) + 1
		s := &sender{
			domain: d, ip: fmt.Appendf(nil, "10.%d.%d.%d", m>>16, m>>8&255, m&255), host: fmt.Appendf(nil, "%s-%d", nouns[n%len(nouns)], m),
			idPrefix: fmt.Appendf(nil, "%s-%08x-%d-", d.name, 10<<24|m, time.Now().Unix()/3600),
		}
		s.address = fmt.Appendf(nil, "%s:8080", s.ip)
		d.machines, t.senders = append(d.machines, s), append(t.senders, s)
	}
	return d
}

// Senders returns how many machines the site has.
func (t *Traffic) Senders() int { return len(t.senders) }

// Append appends the next frame of a machine, led by its length.
func (t *Traffic) Append(dst []byte, machine int, now time.Time) []byte {
	start := len(dst)
	t.now, t.scratch, t.out = now, t.scratch[:0], append(dst, 0, 0, 0, 0)
	t.Shape(t, t.senders[machine])
	dst = t.out
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-4))
	t.Frames, t.Bytes = t.Frames+1, t.Bytes+int64(len(dst)-start)
	return dst
}

// Tally returns the name of the nth domain, and what its reports must add up to.
func (t *Traffic) Tally(n int) (string, Tally) {
	d := t.domains[n]
	return string(d.name), Tally{"transaction": d.transactions, "event": d.events, "heartbeat": d.heartbeatReadings, "business": d.measures}
}

// LastID returns the id of the latest tree from the first machine of the nth domain, if it has sent one.
func (t *Traffic) LastID(n int) string { return string(t.domains[n].machines[0].lastID) }

func (s *sender) appendID(dst []byte) []byte {
	s.number++
	return strconv.AppendInt(append(dst, s.idPrefix...), s.number, 10)
}

func (t *Traffic) below(n int) int { return int(t.random.Uint64() >> 32 * uint64(n) >> 32) }

// pick returns one of some names, and its rank.
func (t *Traffic) pick(names [][]byte) ([]byte, int) {
	rank := t.ranks[t.below(tableLength)] % len(names)
	return names[rank], rank
}

// micros returns a log-normal duration, about a median that differs from name to name.
func (t *Traffic) micros(median, rank int) int64 {
	return int64(float64(median*(2+rank%5)/4) * t.factors[t.below(tableLength)])
}

// text returns a prefix and a random number, which are valid until the next frame.
func (t *Traffic) text(prefix string, below int) []byte {
	from := len(t.scratch)
	t.scratch = strconv.AppendInt(append(t.scratch, prefix...), int64(t.below(below)), 10)
	return t.scratch[from:]
}

// token is like text, with 32 random hexadecimal digits.
func (t *Traffic) token(prefix string) []byte {
	var random [16]byte
	binary.LittleEndian.PutUint64(random[:], t.random.Uint64())
	binary.LittleEndian.PutUint64(random[8:], t.random.Uint64())
	from := len(t.scratch)
	t.scratch = hex.AppendEncode(append(t.scratch, prefix...), random[:])
	return t.scratch[from:]
}
