package bridge

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	qmq "github.com/millrace/millrace/dataplane/protocol/qmq/wire"
	rmq "github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

const (
	// propertyFormat is set on a body that holds all the pairs.
	propertyFormat = "qmq_bodyFormat"
	// propertyTags lists the tags of a message that has several.
	propertyTags = "qmq_tags"

	// maxPropertiesBytes leaves room for the id, and for what delivery and retry add.
	maxPropertiesBytes = 30 << 10
)

// ToRocketMQ returns a Paired message as an ordinary one, with a body and properties that fit
// a record. It has one tag, which is one that wanted chooses, since clients check that again.
func ToRocketMQ(m store.Message, wanted store.Filter) store.Message {
	pairs, encoded := joined(m.Pairs()), m.Body
	m.Paired = false
	// What a RocketMQ consumer's retry has added comes first.
	out := properties{packed: slices.Clip(m.Properties), room: maxPropertiesBytes - len(m.Properties)}
	if bytes.ContainsAny(m.ID, rmq.PropertySeparators) {
		m.ID = nil
	}
	m.Tags = out.addTags(m.Tags, wanted)

	bodyKey, body := ownBody(pairs)
	complete := true
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		switch {
		case key == bodyKey:
		case Directive(key) || key == propertyFormat || key == propertyTags || !out.add(key, pairs[key]):
			complete = false
		case strings.HasPrefix(key, qmq.KeyPrefix):
			delete(pairs, key) // they are the client's, and would clutter the body
		}
	}
	if m.Body = body; len(body) == 0 || !complete {
		format := "json"
		if m.Body = encodeJSON(pairs); len(m.Body) > broker.MaxCopyBytes {
			m.Body, format = encoded, "pairs" // escapes have made it larger than a frame
		}
		out.packed = out.packed.Append([]byte(propertyFormat), []byte(format))
	}
	m.Properties = out.packed
	return m
}

// joined returns the pairs as getLargeString sees them.
func joined(pairs store.Pairs) map[string]string {
	values := map[string]string{}
	var long []string
	for key, value := range pairs.All() {
		if bookkeeping(key) {
			continue
		}
		values[string(key)] = string(value)
		if whole, ok := bytes.CutSuffix(key, []byte(partInfix+"0")); ok {
			long = append(long, string(whole))
		}
	}
	for _, key := range long {
		if _, taken := values[key]; taken {
			continue
		}
		var parts []string
		for {
			name := partKey(key, len(parts))
			part, ok := values[name]
			if !ok {
				break
			}
			parts = append(parts, part)
			delete(values, name)
		}
		values[key] = strings.Join(parts, "")
	}
	return values
}

// ownBody returns the pair that stands for a body, if there is one.
func ownBody(pairs map[string]string) (key string, body []byte) {
	if plain := pairs[keyBody]; plain != "" {
		return keyBody, []byte(plain)
	}
	if body, err := base64.StdEncoding.DecodeString(pairs[keyBase64]); err == nil && len(body) > 0 {
		return keyBase64, body
	}
	return keyBody, nil
}

func encodeJSON(pairs map[string]string) []byte {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(pairs) // strings always encode
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
}

// properties takes what RocketMQ's format can hold.
type properties struct {
	packed store.Properties
	room   int
}

func (p *properties) reserve(name, value string) bool {
	size := len(name) + len(value) + len(rmq.PropertySeparators)
	if name == "" || size > p.room || strings.ContainsAny(name, rmq.PropertySeparators) || strings.ContainsAny(value, rmq.PropertySeparators) {
		return false
	}
	p.room -= size
	return true
}

func (p *properties) add(name, value string) bool {
	fits := p.reserve(name, value)
	if fits {
		p.packed = p.packed.Append([]byte(name), []byte(value))
	}
	return fits
}

// addTags returns the one tag to show.
func (p *properties) addTags(tags store.Tags, wanted store.Filter) (shown store.Tags) {
	var all []string
	for tag := range tags.All() {
		all = append(all, string(tag))
	}
	if len(all) == 0 {
		return nil
	}
	if tag := all[max(slices.IndexFunc(all, wanted.Names), 0)]; p.reserve(rmq.PropertyTags, tag) {
		shown = shown.Append([]byte(tag))
	}
	if len(all) > 1 {
		p.add(propertyTags, strings.Join(all, "||"))
	}
	return shown
}
