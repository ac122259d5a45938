package manage_test

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
)

var topicCount = flag.Int("topics", 40_000, "topics for BenchmarkLists, each with a message and a group that lags")

func BenchmarkLists(b *testing.B) {
	c, _ := start(b, vfs.NewMem(), func(c *config.Config) { c.Monitor.Enabled = false })
	const senders = 64
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: senders}}
	request := func(method, path, body string) error {
		r, _ := http.NewRequestWithContext(b.Context(), method, "http://"+c.address+"/api/v1/"+path, strings.NewReader(body))
		response, err := client.Do(r)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if answer, err := io.ReadAll(response.Body); err != nil || response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %s", path, answer)
		}
		return nil
	}
	var filling sync.WaitGroup
	for first := range senders {
		filling.Go(func() {
			for i := first; i < *topicCount; i += senders {
				if err := errors.Join(request("POST", fmt.Sprintf("topics/t%d/pull?group=g%[1]d", i), ""), request("POST", fmt.Sprintf("topics/t%d/send?key=k%[1]d", i), "x")); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	filling.Wait()
	for path := range strings.FieldsSeq("topics topics?sort=-sendRate topics/t7 groups groups?sort=-lagSeconds groups/g7 messages?key=k7 dead-letters brokers") {
		b.Run(path, func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, request("GET", path, ""))
			}
		})
	}
}
