package main

import (
	"bufio"
	"fmt"
	"os"
	"slices"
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
func stream(nameServer, topic string) error {
	const senders, pause = 4, 80 * time.Millisecond
	producer, err := rmq.Go{}.Producer(rmq.ProducerOptions{NameServer: nameServer})
	if err != nil {
		return err
	}
	defer producer.Close()

	ctx := inputEnds()
	var sending sync.WaitGroup
	for sender := range senders {
		sending.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				body, start := fmt.Sprintf("m-%d-%d", sender, n), time.Now()
				if receipt, err := producer.Send(rmq.Sync, rmq.Message{Topic: topic, Body: []byte(body)}); err != nil {
					fmt.Printf("failed %s %q\n", body, err)
				} else {
					fmt.Println("confirmed", body, receipt.OffsetID, time.Since(start))
				}
				time.Sleep(pause)
			}
		})
	}
	sending.Wait()
	return nil
}

func receive(nameServer, topic, group string) error {
	var received sync.Map
	consumer, err := rmq.Go{}.Consumer(rmq.ConsumerOptions{NameServer: nameServer, Topic: topic, Group: group}, func(d rmq.Delivery) bool {
		fmt.Println("received", string(d.Message.Body))
		received.Store(string(d.Message.Body), true)
		return true
	})
	if err != nil {
		return err
	}
	defer consumer.Close()

	var missing []string
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		missing = append(missing, lines.Text())
	}
	for deadline := time.Now().Add(timeout); len(missing) > 0; {
		if time.Now().After(deadline) {
			return fmt.Errorf("%d messages did not arrive in %s, such as %s", len(missing), timeout, missing[0])
		}
		missing = slices.DeleteFunc(missing, func(body string) bool {
			_, ok := received.Load(body)
			return ok
		})
		time.Sleep(500 * time.Millisecond) // also at the end, since the client notes an offset after its listener has returned
	}
	return nil
}
