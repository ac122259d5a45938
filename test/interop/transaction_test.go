package interop

import (
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/test/internal/rmq"
)

// deciding makes a message that tells its producer what to say at once, and what when it is asked.
func (w *world) deciding(atOnce, whenAsked rmq.Decision) rmq.Message {
	message := w.message(5000) // which the client compresses
	message.Properties = map[string]string{"false": string(atOnce), "true": string(whenAsked)}
	return message
}

func TestTransactions(t *testing.T) {
	t.Parallel()
	each(t, allClients, func(t *testing.T, c rmq.Client) {
		w := newWorld(t)
		plain := w.sender(c)
		plain.sendEach(w.message(10))
		in := w.subscribe(c, rmq.ConsumerOptions{})

		var checked, decided sync.Map
		producer, err := c.TransactionProducer(rmq.ProducerOptions{NameServer: w.nameServer(), Group: w.group}, func(m rmq.Message, asked bool) rmq.Decision {
			if asked {
				assert.NoError(t, w.ledger.check(m))
				assert.Equal(t, w.topic, m.Topic)
				checked.Store(name(m), true)
			}
			// A broker may ask again before it has seen the answer.
			if _, again := decided.Load(name(m)); !again {
				assert.Empty(t, in.of(m), "%s has arrived before its producer has decided", name(m))
			}
			decision := rmq.Decision(m.Properties[fmt.Sprint(asked)])
			if decision != rmq.Unknown {
				decided.Store(name(m), true)
			}
			return decision
		})
		require.NoError(t, err)
		defer func() { assert.NoError(t, producer.Close()) }()
		committed, rolledBack := w.deciding(rmq.Commit, rmq.Unknown), w.deciding(rmq.Rollback, rmq.Unknown)
		rolledBackLater, committedLater := w.deciding(rmq.Unknown, rmq.Rollback), w.deciding(rmq.Unknown, rmq.Commit)
		sender{w, producer}.sendEach(committed, rolledBack, rolledBackLater, committedLater)

		in.await(committed, committedLater)
		w.eventually(func() error {
			if _, ok := checked.Load(name(rolledBackLater)); !ok {
				return fmt.Errorf("the broker has not asked about %s", name(rolledBackLater))
			}
			return nil
		})
		in.await(plain.sendEach(w.messages(queues)...)...)
		in.lacks(rolledBack, rolledBackLater)
		require.Len(t, in.of(committed), 1)
		if !*useApache { // which publishes again for each answer
			require.Len(t, in.of(committedLater), 1)
		}
	})
}
