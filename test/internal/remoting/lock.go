package remoting

import "encoding/json"

const lockQueues = 41

type queue struct {
	Broker string `json:"brokerName"`
	ID     int    `json:"queueId"`
	Topic  string `json:"topic"`
}

// Lock asks for every queue of a topic as a client of a group, and returns how many it got.
func (c *Conn) Lock(group, client, topic string, route Route) (int, error) {
	request := struct {
		Group  string  `json:"consumerGroup"`
		Client string  `json:"clientId"`
		Queues []queue `json:"mqSet"`
	}{Group: group, Client: client}
	for id := range route.Queues {
		request.Queues = append(request.Queues, queue{route.BrokerName, id, topic})
	}
	body, err := json.Marshal(request)
	if err != nil {
		return 0, err
	}
	reply, err := c.Call(lockQueues, nil, body)
	if err != nil {
		return 0, err
	}
	var answer struct {
		Queues []queue `json:"lockOKMQSet"`
	}
	err = json.Unmarshal(reply.Body, &answer)
	return len(answer.Queues), err
}
