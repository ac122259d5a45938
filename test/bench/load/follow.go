package load

import (
	"bytes"
	"fmt"

	"github.com/millrace/millrace/test/internal/remoting"
)

// LongPolls is Pulls at the end of the queues, where the broker holds each pull until a message comes.
// Its Drain ends only with its context.
type LongPolls struct{ Pulls }

// Begin implements Source.
func (p *LongPolls) Begin(d *Drain) {
	header := fmt.Appendf(nil, pullHeader, p.Name, p.Topic, p.Route.BrokerName, p.Batch)
	p.header = bytes.Replace(header, []byte(`"sysFlag":"5"`), []byte(`"sysFlag":"7"`), 1)
	for queue := range p.Route.Queues {
		p.pull(d, int64(queue), 0)
	}
}

// Take implements Source.
func (p *LongPolls) Take(input []byte, d *Drain) (int, error) {
	const retryImmediately = 20
	a, err := d.cutAnswer(input)
	if err != nil || a.used == 0 {
		return 0, err
	}
	next := numberAfter(a.header, nextOffsetKey)
	if a.code != remoting.Success && a.code != remoting.PullNotFound && a.code != retryImmediately || next < 0 {
		return 0, fmt.Errorf("a pull got %s", a.header)
	}
	for records := a.body; len(records) > 0 && err == nil; {
		_, records, err = d.takeRecord(records)
	}
	p.pull(d, a.opaque, next)
	return a.used, err
}
