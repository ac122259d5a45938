package load

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // RocketMQ's clients fix the algorithm.
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash"
	"regexp"
	"slices"
	"time"

	"github.com/millrace/millrace/test/internal/remoting"
)

const (
	headerAt   = 8
	fieldsOpen = `"extFields":{`
)

var (
	// A send's fields have one-letter names, and come in their order.
	sendField = regexp.MustCompile(`"[a-z]":"([^"]*)"`)
	// separator is how the escape of each separator of properties begins.
	separator = []byte(`\u000`)
)

type signed struct {
	Wire
	key string
	mac hash.Hash
	// fields go in front of the wire's own, and end in the signature and `",`.
	fields   string
	fieldsAt int
	// values are the bounds of each value within a frame.
	values    [][2]int
	text, sum []byte
}

// Signed adds to each of a RocketMQ wire's sends the signature that Java's AclClientRPCHook would.
func Signed(wire Wire, key, secret string) Wire {
	blank := base64.StdEncoding.EncodeToString(make([]byte, sha1.Size))
	w := &signed{Wire: wire, key: key, mac: hmac.New(sha1.New, []byte(secret)), fields: fmt.Sprintf(`"AccessKey":%q,"Signature":%q,`, key, blank)}
	frame, _ := wire.Frame(0, nil)
	w.fieldsAt = bytes.Index(frame, []byte(fieldsOpen)) + len(fieldsOpen)
	frame, _ = w.Frame(0, nil)
	for _, match := range sendField.FindAllSubmatchIndex(frame, -1) {
		w.values = append(w.values, [2]int(match[2:]))
	}
	return w
}

func (w *signed) Frame(slot int, body []byte) (frame []byte, bodyAt int) {
	frame, bodyAt = w.Wire.Frame(slot, body)
	header := slices.Concat(frame[headerAt:w.fieldsAt], []byte(w.fields), frame[w.fieldsAt:bodyAt])
	return remoting.Frame(header, body), bodyAt + len(w.fields)
}

func (w *signed) Stamp(frame []byte, seq int64, now time.Time) {
	w.Wire.Stamp(frame[len(w.fields):], seq, now) // all that it stamps has moved that far
	w.text = append(w.text[:0], w.key...)
	for _, bounds := range w.values {
		value := frame[bounds[0]:bounds[1]]
		for at := bytes.Index(value, separator); at >= 0; at = bytes.Index(value, separator) {
			w.text = append(append(w.text, value[:at]...), value[at+len(separator)]-'0')
			value = value[at+len(separator)+1:]
		}
		w.text = append(w.text, value...)
	}
	w.mac.Reset()
	w.mac.Write(w.text)
	w.mac.Write(frame[headerAt+binary.BigEndian.Uint32(frame[4:]) : 4+binary.BigEndian.Uint32(frame)])
	w.sum = w.mac.Sum(w.sum[:0])
	end := w.fieldsAt + len(w.fields) - len(`",`)
	base64.StdEncoding.Encode(frame[end-base64.StdEncoding.EncodedLen(sha1.Size):], w.sum)
}
