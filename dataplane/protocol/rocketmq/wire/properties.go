package wire

import (
	"bytes"
	"iter"
)

// Well-known property names.
const (
	PropertyTags            = "TAGS"
	PropertyKeys            = "KEYS" // separated by spaces
	PropertyUniqueKey       = "UNIQ_KEY"
	PropertyWait            = "WAIT"
	PropertyCluster         = "CLUSTER"
	PropertyDelayLevel      = "DELAY"
	PropertyDelaySeconds    = "TIMER_DELAY_SEC"
	PropertyDelayMillis     = "TIMER_DELAY_MS"
	PropertyDeliverMillis   = "TIMER_DELIVER_MS"
	PropertyRetryTopic      = "RETRY_TOPIC"
	PropertyOriginMessageID = "ORIGIN_MESSAGE_ID"
	PropertyRealTopic       = "REAL_TOPIC"
	PropertyRealQueueID     = "REAL_QID"
	PropertyTransaction     = "TRAN_MSG"
	PropertyProducerGroup   = "PGROUP"
	PropertyPopReceipt      = "POP_CK"
)

// PropertySeparators cannot be part of a name or a value: the format has no escapes.
const PropertySeparators = "\x01\x02"

const (
	endOfName  = 0x01
	endOfValue = 0x02
)

// Properties are a message's names and values. The last 0x02 is optional.
//
//	{ name 0x01 value 0x02 }...
type Properties []byte

// All yields views of each name and value. Like RocketMQ, it skips a piece that
// has no 0x01.
func (p Properties) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for rest := []byte(p); len(rest) > 0; {
			var pair []byte
			pair, rest, _ = bytes.Cut(rest, []byte{endOfValue})
			if name, value, ok := bytes.Cut(pair, []byte{endOfName}); ok && !yield(name, value) {
				return
			}
		}
	}
}

// Get returns a view of a value, or nil. Of repeated names the last counts, as it
// does in the clients' maps.
func (p Properties) Get(name string) (value []byte) {
	for n, v := range p.All() {
		if string(n) == name {
			value = v
		}
	}
	return value
}

// AppendProperty appends a name and value, which must be free of PropertySeparators,
// to the properties in dst.
func AppendProperty[N, V string | []byte](dst Properties, name N, value V) Properties {
	if len(dst) > 0 && dst[len(dst)-1] != endOfValue {
		dst = append(dst, endOfValue)
	}
	dst = append(append(dst, name...), endOfName)
	return append(append(dst, value...), endOfValue)
}
