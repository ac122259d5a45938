package java

import "github.com/millrace/millrace/test/internal/rmq"

// TransactionProducer implements rmq.Client.
func (j *JVM) TransactionProducer(options rmq.ProducerOptions, decider rmq.Decider) (rmq.Sender, error) {
	id := j.listen(func(e event) command { return command{Decision: decider(e.Delivery.Message, e.Asked)} })
	_, err := j.call(command{ID: id, Op: "transactor", Producer: options})
	return handle{j, id}, err
}

func (h handle) Request(message rmq.Message) (rmq.Message, error) {
	outcome, err := h.call(command{Op: "request", Messages: []rmq.Message{message}})
	if err != nil {
		return rmq.Message{}, err
	}
	return outcome.Found[0].Message, nil
}

func (h handle) Find(lookup rmq.Lookup) ([]rmq.Delivery, error) {
	outcome, err := h.call(command{Op: "find", Lookup: lookup})
	return outcome.Found, err
}

func (h handle) Recall(topic, recallHandle string) error {
	_, err := h.call(command{Op: "recall", Lookup: rmq.Lookup{Topic: topic, ID: recallHandle}})
	return err
}
