package calls

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/millrace/millrace/test/internal/remoting"
)

// Tags is how many tags the orders have between them, and Amounts how many amounts.
const (
	Tags    = 100
	Amounts = 1000
)

const maxBodyBytes = 4 << 20

// noise is what bodies are cut from.
var noise = sync.OnceValue(func() []byte {
	noise := make([]byte, 2*maxBodyBytes)
	rand.Read(noise)
	return noise
})

// Orders are the messages of a topic. Each has a number, from which its key, tag, amount and body follow.
type Orders struct {
	Topic     string
	Route     remoting.Route
	BodyBytes int
}

// Scatter gives numbers that follow each other values that do not.
func Scatter(n int64) int64 {
	x := uint64(n+1) * 0x9e3779b97f4a7c15
	x = (x ^ x>>32) * 0xd6e8feb86659fd93
	return int64((x ^ x>>32) >> 1)
}

// Tag is below Tags.
func Tag(n int64) int64 { return Scatter(n) % Tags }

// Amount is below Amounts.
func Amount(n int64) int64 { return Scatter(n) / Tags % Amounts }

func (o Orders) body(n int64) []byte { return noise()[Scatter(n)%maxBodyBytes:][:o.BodyBytes] }

// Send is order n's request, with more properties as they are written in a JSON string.
func (o Orders) Send(n int64, sysFlag int, properties string) Request {
	const sendMessageV2 = 310
	f := append(make([]byte, 0, 384), `"a":"bench-producers","c":"TBW102","d":"4","h":"0","j":"0","k":"false","m":"false","b":"`...)
	f = append(append(append(f, o.Topic...), `","n":"`...), o.Route.BrokerName...)
	number := func(before string, value int64) { f = strconv.AppendInt(append(f, before...), value, 10) }
	number(`","e":"`, n%int64(o.Route.Queues))
	number(`","f":"`, int64(sysFlag))
	number(`","g":"`, time.Now().UnixMilli())
	number(`","i":"UNIQ_KEY\u00017F0004013D0C1DBD16A6078`, 100_000_000+n)
	number(`\u0002WAIT\u0001true\u0002KEYS\u0001order-`, n)
	number(`\u0002TAGS\u0001tag`, Tag(n))
	number(`\u0002amount\u0001`, Amount(n))
	return Request{Code: sendMessageV2, Fields: append(append(append(f, `\u0002`...), properties...), '"'), Body: o.body(n)}
}

// Locator returns where the answer to a send says that the message is.
func Locator(sent Answer) (int64, error) {
	id := sent.Text("msgId")
	return strconv.ParseInt(string(id[max(len(id)-16, 0):]), 16, 64)
}

// Each visits the number of each order in records, whose hosts must be IPv4, once it has checked the body.
func (o Orders) Each(records []byte, visit func(n int64) error) error {
	const lengthAt, bodyAt = 84, 88
	for len(records) > 0 {
		if len(records) < bodyAt {
			return errors.New("a record is cut short")
		}
		size, bodyEnd := int(binary.BigEndian.Uint32(records)), bodyAt+int(binary.BigEndian.Uint32(records[lengthAt:]))
		if bodyEnd > size || size > len(records) {
			return fmt.Errorf("a record's lengths disagree: %x", records[:bodyAt])
		}
		// The message that has created the topic has no key.
		if _, key, keyed := bytes.Cut(records[bodyEnd:size], []byte("KEYS\x01order-")); keyed {
			n := decimal(key)
			if !bytes.Equal(records[bodyAt:bodyEnd], o.body(n)) {
				return fmt.Errorf("order %d has another's body", n)
			}
			if err := visit(n); err != nil {
				return err
			}
		}
		records = records[size:]
	}
	return nil
}

// Count returns how many messages the topic's queues have been given.
func (o Orders) Count(c *Conn) (count int64, err error) {
	for queue := range o.Route.Queues {
		c.Call(Request{Code: remoting.GetMaxOffset, Fields: fmt.Appendf(nil, `"topic":%q,"queueId":"%d"`, o.Topic, queue)}, func(a Answer) error {
			count += a.Number("offset")
			return nil
		})
	}
	err = c.Wait()
	return count, err
}

// Drain pulls every queue to its end as Java's push consumer does, for a group that has sent its heartbeat.
func (o Orders) Drain(c *Conn, group string, filter Filter, visit func(n int64) error) error {
	const pullAgain = 20
	var pull func(queue int, offset int64)
	pull = func(queue int, offset int64) {
		fields := fmt.Appendf(nil, `"consumerGroup":%q,"topic":%q,"queueId":"%d","queueOffset":"%d","commitOffset":"%[4]d","expressionType":%q,`+
			`"maxMsgNums":"32","maxMsgBytes":"262144","sysFlag":"1","subVersion":"1","suspendTimeoutMillis":"15000"`, group, o.Topic, queue, offset, filter.Language)
		c.Call(Request{Code: remoting.PullMessage, Fields: fields, Also: []int64{pullAgain}}, func(a Answer) error {
			if next := a.Number("nextBeginOffset"); next < a.Number("maxOffset") {
				pull(queue, next)
			}
			return o.Each(a.Body, visit)
		})
	}
	for queue := range o.Route.Queues {
		pull(queue, 0)
	}
	return c.Wait()
}
