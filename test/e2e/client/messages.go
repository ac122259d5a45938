package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/millrace/millrace/test/internal/rmq"
)

func send(nameServer, topic, user string) error {
	key, secret, _ := strings.Cut(user, ":")
	producer, err := rmq.Go{}.Producer(rmq.ProducerOptions{NameServer: nameServer, Security: rmq.Security{Key: key, Secret: secret}})
	if err != nil {
		return err
	}
	defer producer.Close()
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		if _, err := producer.Send(rmq.Sync, rmq.Message{Topic: topic, Body: []byte(lines.Text())}); err != nil {
			return err
		}
	}
	return lines.Err()
}

// stream prints "confirmed BODY OFFSET-ID DURATION" or "failed BODY ERROR" for each send.
func stream(nameServer, topic, prefix string) error {
	const senders, pause = 4, 40 * time.Millisecond
	producer, err := rmq.Go{}.Producer(rmq.ProducerOptions{NameServer: nameServer})
	if err != nil {
		return err
	}
	defer producer.Close()

	ctx, stop := context.WithCancel(context.Background())
	var sending sync.WaitGroup
	for sender := range senders {
		sending.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				body, start := fmt.Sprintf("%s-%d-%d", prefix, sender, n), time.Now()
				if receipt, err := producer.Send(rmq.Sync, rmq.Message{Topic: topic, Body: []byte(body)}); err != nil {
					fmt.Printf("failed %s %q\n", body, err)
				} else {
					fmt.Println("confirmed", body, receipt.OffsetID, time.Since(start))
				}
				time.Sleep(pause)
			}
		})
	}
	_, err = io.Copy(io.Discard, os.Stdin)
	stop()
	sending.Wait()
	return err
}

func receive(nameServer, topic, group string) error {
	missing := map[string]bool{}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		missing[lines.Text()] = true
	}
	ctx, done := context.WithTimeout(context.Background(), timeout)
	defer done()
	var mu sync.Mutex
	consumer, err := rmq.Go{}.Consumer(rmq.ConsumerOptions{NameServer: nameServer, Topic: topic, Group: group}, func(d rmq.Delivery) bool {
		mu.Lock()
		defer mu.Unlock()
		fmt.Println("received", string(d.Message.Body))
		if delete(missing, string(d.Message.Body)); len(missing) == 0 {
			done()
		}
		return true
	})
	if err != nil {
		return err
	}
	defer consumer.Close()

	<-ctx.Done()
	time.Sleep(500 * time.Millisecond) // the client notes an offset after its listener has returned
	mu.Lock()
	defer mu.Unlock()
	if len(missing) > 0 {
		return fmt.Errorf("%d messages did not arrive in %s", len(missing), timeout)
	}
	return nil
}
