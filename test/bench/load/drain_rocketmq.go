package load

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"strconv"
	"time"

	"github.com/millrace/millrace/test/internal/remoting"
)

// The headers that Java client 5.5.1 writes, up to the fields that change with each request.
const (
	pullHeader = `{"code":11,"extFields":{"consumerGroup":%q,"topic":%q,"bname":%q,"maxMsgNums":"%d","maxMsgBytes":"2147483647",` +
		`"sysFlag":"5","subscription":"*","expressionType":"TAG","subVersion":"0","suspendTimeoutMillis":"15000"`
	popHeader = `{"code":200050,"extFields":{"consumerGroup":%q,"topic":%q,"bname":%q,"maxMsgNums":"%d","queueId":"-1",` +
		`"invisibleTime":"` + invisibleMillis + `","pollTime":"0","initMode":"0","expType":"TAG","exp":"*","order":"false"`
	ackHeader      = `{"code":200051,"extFields":{"consumerGroup":%q,"topic":%q,"bname":%q`
	batchAckHeader = `{"code":200151,"extFields":{`

	invisibleMillis = "60000"
	pollingTimeout  = 210
	// ackOpaque is where the opaques of acks begin. Those below are pulls or pops.
	ackOpaque = 1 << 30
)

var nextOffsetKey, popTimeKey, reviveKey = []byte(`"nextBeginOffset":"`), []byte(`"popTime":"`), []byte(`"reviveQid":"`)

// Group says who consumes what.
type Group struct {
	Name, Topic string
	Route       remoting.Route
	// Batch is the most messages that one request asks for.
	Batch int
}

// Pulls is a consumer by offset. Like Java's, it has one pull under way for each queue, which commits the offset too.
type Pulls struct {
	Group
	header []byte
}

// Begin implements Source.
func (p *Pulls) Begin(d *Drain) {
	p.header = fmt.Appendf(nil, pullHeader, p.Name, p.Topic, p.Route.BrokerName, p.Batch)
	for queue := range p.Route.Queues {
		p.pull(d, int64(queue), 0)
	}
}

func (p *Pulls) pull(d *Drain, queue, offset int64) {
	start := d.beginCall(p.header)
	d.addField("queueId", queue)
	d.addField("queueOffset", offset)
	d.addField("commitOffset", offset)
	d.endCall(start, queue, nil)
}

// Take implements Source.
func (p *Pulls) Take(input []byte, d *Drain) (int, error) {
	a, err := d.cutAnswer(input)
	if err != nil || a.used == 0 || a.code == remoting.PullNotFound {
		return a.used, err
	}
	next := numberAfter(a.header, nextOffsetKey)
	if a.code != remoting.Success || next < 0 {
		return 0, fmt.Errorf("a pull got %s", a.header)
	}
	for records := a.body; len(records) > 0 && err == nil; {
		_, records, err = d.takeRecord(records)
	}
	if d.wanting() {
		p.pull(d, a.opaque, next)
	}
	return a.used, err
}

// Pops is consumers by lease, each with one pop under way. They ack as soon as they have received.
type Pops struct {
	Group
	Consumers int
	// AckSingly sends a request for each message, in place of one for each pop.
	AckSingly bool

	header, ackHeader, scratch []byte
	// runs has the messages of one pop, which come queue by queue.
	runs []run
}

// run is consecutive messages of a queue.
type run struct{ queue, first, count int64 }

// Begin implements Source.
func (p *Pops) Begin(d *Drain) {
	p.header = fmt.Appendf(nil, popHeader, p.Name, p.Topic, p.Route.BrokerName, p.Batch)
	p.ackHeader = fmt.Appendf(nil, ackHeader, p.Name, p.Topic, p.Route.BrokerName)
	for consumer := range p.Consumers {
		p.pop(d, int64(consumer))
	}
}

func (p *Pops) pop(d *Drain, consumer int64) {
	start := d.beginCall(p.header)
	d.addField("bornTime", time.Now().UnixMilli())
	d.endCall(start, consumer, nil)
}

// Take implements Source.
func (p *Pops) Take(input []byte, d *Drain) (int, error) {
	a, err := d.cutAnswer(input)
	switch {
	case err != nil || a.used == 0 || a.opaque >= ackOpaque && a.code == remoting.Success:
		return a.used, err
	case a.opaque < ackOpaque && a.code == remoting.Success:
		err = p.receive(a, d)
	case a.opaque >= ackOpaque || a.code != pollingTimeout && a.code != remoting.PullNotFound:
		return 0, fmt.Errorf("a pop or an ack got %s", a.header)
	}
	if d.wanting() {
		p.pop(d, a.opaque)
	}
	return a.used, err
}

func (p *Pops) receive(a answer, d *Drain) (err error) {
	p.runs = p.runs[:0]
	for records := a.body; len(records) > 0; {
		var one run
		if one, records, err = d.takeRecord(records); err != nil {
			return err
		}
		if last := len(p.runs) - 1; last >= 0 && p.runs[last].queue == one.queue && p.runs[last].first+p.runs[last].count == one.first {
			p.runs[last].count++
		} else {
			p.runs = append(p.runs, one)
		}
	}
	popTime, revive := numberAfter(a.header, popTimeKey), numberAfter(a.header, reviveKey)
	if popTime < 0 || revive < 0 || len(p.runs) == 0 {
		return fmt.Errorf("a pop got %d bytes and %s", len(a.body), a.header)
	}
	if p.AckSingly {
		p.ackEach(d, popTime, revive)
	} else {
		p.ackAll(d, popTime, revive)
	}
	return nil
}

func (p *Pops) ackEach(d *Drain, popTime, revive int64) {
	for _, r := range p.runs {
		p.scratch = fmt.Appendf(p.scratch[:0], `,"extraInfo":"%d %d %s %d 0 %s %d `, r.first, popTime, invisibleMillis, revive, p.Route.BrokerName, r.queue)
		for offset := r.first; offset < r.first+r.count; offset++ {
			start := d.beginCall(p.ackHeader)
			d.addField("queueId", r.queue)
			d.addField("offset", offset)
			d.out = append(strconv.AppendInt(append(d.out, p.scratch...), offset, 10), '"')
			d.endCall(start, ackOpaque, nil)
		}
	}
}

func (p *Pops) ackAll(d *Drain, popTime, revive int64) {
	body := fmt.Appendf(p.scratch[:0], `{"brokerName":"%s","acks":[`, p.Route.BrokerName)
	for _, r := range p.runs {
		bits := bytes.Repeat([]byte{0xFF}, int(r.count+7)/8)
		bits[len(bits)-1] >>= (8 - r.count%8) % 8
		body = fmt.Appendf(body, `{"b":"%s","c":"%s","it":%s,"pt":%d,"q":%d,"r":"0","rq":%d,"so":%d,"t":"%s"},`,
			base64.StdEncoding.EncodeToString(bits), p.Name, invisibleMillis, popTime, r.queue, revive, r.first, p.Topic)
	}
	p.scratch = append(body[:len(body)-1], "]}"...)
	d.endCall(d.beginCall([]byte(batchAckHeader)), ackOpaque, p.scratch)
}

// beginCall starts a request whose header is open within its fields.
func (d *Drain) beginCall(header []byte) (start int) {
	start = len(d.out)
	d.out = append(binary.BigEndian.AppendUint64(d.out, 0), header...)
	return start
}

func (d *Drain) addField(key string, value int64) {
	d.out = append(append(append(d.out, `,"`...), key...), `":"`...)
	d.out = append(strconv.AppendInt(d.out, value, 10), '"')
}

func (d *Drain) endCall(start int, opaque int64, body []byte) {
	d.out = strconv.AppendInt(append(d.out, `},"flag":0,"language":"JAVA","opaque":`...), opaque, 10)
	d.out = append(d.out, `,"serializeTypeCurrentRPC":"JSON","version":515}`...)
	binary.BigEndian.PutUint32(d.out[start+4:], uint32(len(d.out)-start-8))
	d.out = append(d.out, body...)
	binary.BigEndian.PutUint32(d.out[start:], uint32(len(d.out)-start-4))
	d.awaited++
}

// answer is a reply. Its bytes are views of the input, of which it has used none if it is not whole.
type answer struct {
	code, opaque int64
	header, body []byte
	used         int
}

func (d *Drain) cutAnswer(input []byte) (answer, error) {
	if len(input) < 8 {
		return answer{}, nil
	}
	used, headerEnd := 4+int(binary.BigEndian.Uint32(input)), 8+int(binary.BigEndian.Uint32(input[4:]))
	if headerEnd > used {
		return answer{}, fmt.Errorf("not a frame with a JSON header: %x", input[:8])
	}
	if len(input) < used {
		return answer{}, nil
	}
	d.awaited--
	header := input[8:headerEnd]
	return answer{code: numberAfter(header, codeKey), opaque: numberAfter(header, opaqueKey), header: header, body: input[headerEnd:used], used: used}, nil
}

// takeRecord receives the first of a reply's records, whose hosts must be IPv4.
func (d *Drain) takeRecord(records []byte) (one run, rest []byte, err error) {
	const queueAt, offsetAt, lengthAt, bodyAt = 12, 20, 84, 88
	if len(records) < bodyAt {
		return one, nil, fmt.Errorf("a record of %d bytes is cut short", len(records))
	}
	size, bodyEnd := int(binary.BigEndian.Uint32(records)), bodyAt+int(binary.BigEndian.Uint32(records[lengthAt:]))
	if bodyEnd > size || size > len(records) {
		return one, nil, fmt.Errorf("a record's lengths disagree: %x", records[:bodyAt])
	}
	one = run{queue: int64(binary.BigEndian.Uint32(records[queueAt:])), first: int64(binary.BigEndian.Uint64(records[offsetAt:])), count: 1}
	return one, records[size:], d.receive(records[bodyAt:bodyEnd])
}
