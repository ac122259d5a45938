package wire

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // RocketMQ's clients fix the algorithm.
	"encoding/base64"
	"hash"
	"slices"

	"github.com/millrace/millrace/dataplane/protocol/remoting"
)

// A signed request has two more fields:
//
//	AccessKey  the user's key
//	Signature  Base64(HMAC-SHA1(secret, the other fields' values in the order of their keys | body))
const (
	AccessKeyField = "AccessKey"
	signatureField = "Signature"
)

// unsignedFields are left out by some clients: the first by Java up to 4.9.3, the second by Go.
var unsignedFields = [...]string{"_UNIQUE_KEY_QUERY", "SecurityToken"}

// Sign adds a key and a signature to a request, in place of any that it has.
func Sign(request *remoting.Command, key, secret string) {
	fields := slices.Clone(request.Fields).Without(AccessKeyField).Without(signatureField)
	request.Fields = append(fields, remoting.String(AccessKeyField, key))
	var v Verifier
	v.prepare(request, secret)
	request.Fields = append(request.Fields, remoting.Field{Key: []byte(signatureField), Value: v.signature(request, signatureField)})
}

// Verifier checks signatures, and allocates only when the secret changes. It is for one goroutine.
type Verifier struct {
	secret string
	mac    hash.Hash
	// order holds indexes of fields, sorted by key. A client's next request most often has the same.
	order []uint8
	// distinct is set once it is known that no key occurs twice.
	distinct  bool
	sum, text []byte
	// joined has room for the values of a usual request, which are hashed faster together.
	joined []byte
}

// Verify reports whether the holder of secret has signed request.
func (v *Verifier) Verify(request *remoting.Command, secret string) bool {
	claimed, _ := request.Fields.Get(signatureField)
	v.prepare(request, secret)
	if hmac.Equal(claimed, v.signature(request, signatureField)) {
		return true
	}
	for _, key := range unsignedFields {
		if _, present := request.Fields.Get(key); present && hmac.Equal(claimed, v.signature(request, key)) {
			return true
		}
	}
	return false
}

func (v *Verifier) prepare(request *remoting.Command, secret string) {
	if v.mac == nil || v.secret != secret {
		v.secret, v.mac, v.joined = secret, hmac.New(sha1.New, []byte(secret)), make([]byte, 0, 1024)
	}
	fields := request.Fields
	if len(v.order) != len(fields) {
		v.order = v.order[:0]
		for i := range fields {
			v.order = append(v.order, uint8(i))
		}
	}
	v.distinct = true
	for n := 1; n < len(fields) && v.distinct; n++ {
		a, b := fields[v.order[n-1]].Key, fields[v.order[n]].Key
		// The first byte settles most comparisons without a call.
		v.distinct = len(a) > 0 && len(b) > 0 && a[0] < b[0] || bytes.Compare(a, b) < 0
	}
	if !v.distinct {
		slices.SortFunc(v.order, func(a, b uint8) int { return cmp.Or(bytes.Compare(fields[a].Key, fields[b].Key), cmp.Compare(a, b)) })
	}
}

// signature is valid until the next call.
func (v *Verifier) signature(request *remoting.Command, omit string) []byte {
	v.mac.Reset()
	joined := v.joined[:0]
	for n, i := range v.order {
		f := &request.Fields[i]
		// Java's binary header has some fields twice. The last is what is read, and so what counts.
		repeated := !v.distinct && n+1 < len(v.order) && bytes.Equal(f.Key, request.Fields[v.order[n+1]].Key)
		if !repeated && string(f.Key) != signatureField && string(f.Key) != omit {
			joined = append(joined, f.Value...)
		}
	}
	v.mac.Write(joined)
	v.mac.Write(request.Body)
	v.sum = v.mac.Sum(v.sum[:0])
	v.text = base64.StdEncoding.AppendEncode(v.text[:0], v.sum)
	return v.text
}
