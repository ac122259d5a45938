package config

import (
	"cmp"
	"fmt"
	"time"
)

// TransactionCheck says when producers are asked about a transaction that is undecided. Zero means the default.
type TransactionCheck struct {
	// After is the wait before the first question, and Interval that between questions.
	After    time.Duration `yaml:"after,omitempty"`
	Interval time.Duration `yaml:"interval,omitempty"`
}

// OrDefault fills in RocketMQ's 6 s and 30 s.
func (c TransactionCheck) OrDefault() TransactionCheck {
	return TransactionCheck{After: cmp.Or(c.After, 6*time.Second), Interval: cmp.Or(c.Interval, 30*time.Second)}
}

func (c TransactionCheck) validate() error {
	if c = c.OrDefault(); min(c.After, c.Interval) < time.Second {
		return fmt.Errorf("broker.transactionCheck has after %s and interval %s, and each must be at least 1s", c.After, c.Interval)
	}
	return nil
}
