package faults

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/rmq"
)

// A recorder is a producer that confirms each message at the next offset.
type recorder struct {
	rmq.Producer
	stored []rmq.Delivery
}

func (r *recorder) Send(_ rmq.Mode, messages ...rmq.Message) (rmq.Receipt, error) {
	receipt := rmq.Receipt{Offset: int64(len(r.stored))}
	r.stored = append(r.stored, rmq.Delivery{Message: messages[0], Receipt: receipt})
	return receipt, nil
}

// The scenarios pass when nothing is wrong. This shows what would fail them.
func TestLedgerFindsFaults(t *testing.T) {
	type log = []rmq.Delivery
	again := func(d rmq.Delivery, offset int64) rmq.Delivery {
		d.Receipt.Offset = offset
		return d
	}
	for name, c := range map[string]struct {
		deliver   func(log) log
		complaint string
	}{
		"stored twice": {func(l log) log { return append(l, again(l[0], 2)) }, ""},
		"lost":         {func(l log) log { return l[:1] }, "lacks 1 of 2"},
		"moved":        {func(l log) log { return log{l[0], again(l[1], 2)} }, "lacks 1 of 2"},
		"overwritten":  {func(l log) log { return append(l, again(l[0], 1)) }, "were seen at"},
		"invented":     {func(l log) log { return append(l, again(rmq.Delivery{}, 2)) }, "nobody sent"},
		"changed":      {func(l log) log { l[1].Message.Body[7]++; return l }, "body that was not sent"},
	} {
		t.Run(name, func(t *testing.T) {
			l, in, producer := newLedger("orders"), &inbox{arrivals: map[string][]arrival{}}, &recorder{}
			for range 2 {
				require.NoError(t, l.send("recorder", producer, minBodyBytes))
			}
			for _, d := range c.deliver(producer.stored) {
				in.add(l.deliver(d), d)
			}
			if err := errors.Join(l.firstFault(), in.has(l.where(send.confirmed))); c.complaint == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.complaint)
			}
		})
	}
}
