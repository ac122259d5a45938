package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/millrace/millrace/dataplane/client"
)

func Example() {
	ctx := context.Background()
	config := client.Config{Server: "127.0.0.1:9876"}

	producer := client.NewProducer(config, client.ProducerOptions{})
	defer producer.Close()
	if _, err := producer.Send(ctx, client.Message{Topic: "orders", Body: []byte("hello")}); err != nil {
		log.Panic(err)
	}

	reader, err := client.NewReader(ctx, config, client.ReaderOptions{Topic: "orders", Group: "audit", FromStart: true})
	if err != nil {
		log.Panic(err)
	}
	defer reader.Close()
	batch, err := reader.Next(ctx)
	if err != nil {
		log.Panic(err)
	}
	for _, d := range batch {
		fmt.Println(d.ID(), d.Stored)
	}
	if err := reader.Commit(ctx, &batch[len(batch)-1]); err != nil {
		log.Panic(err)
	}
}
