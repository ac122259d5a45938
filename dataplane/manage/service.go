// Package manage is the service behind the broker's HTTP API and console.
//
// A method runs on whichever member was asked. It checks the caller's rights there, has the leader
// of each broker group do its part, and joins the replies. Every error has a status from api.Fail.
package manage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/cluster"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/replica/peer"
	"github.com/millrace/millrace/dataplane/web/api"
)

// How long one broker group has to answer.
const readTimeout, changeTimeout = 5 * time.Second, 28 * time.Second

// Options configure a Service.
type Options struct {
	Cluster     *cluster.Service
	ClusterName string
	// Port is nil on a server that has no peer port.
	Port *peer.Server
	// Describe and Clients are asked of a leader, about itself.
	Describe func() api.BrokerGroup
	Clients  func() []api.Client
}

// Service may be called by any goroutine.
type Service struct {
	env  env.Env
	opts Options
	// editing orders a leader's changes to settings, and logging its writes to the list of changes.
	editing, logging sync.Mutex
	// turn spreads pulls over the broker groups.
	turn atomic.Uint32

	describe    errand[peer.None, api.BrokerGroup]
	listClients errand[string, []api.Client]
	listChanges errand[peer.None, []api.Change]
	keepChange  errand[api.Change, peer.None]
	listTopics  errand[api.TopicsQuery, []api.Topic]
	readTopic   errand[string, api.TopicDetail]
	editTopic   errand[exact[api.PutTopic], string]
	dropTopic   errand[string, peer.None]
	listGroups  errand[string, []api.Group]
	readGroup   errand[string, api.GroupDetail]
	editGroup   errand[groupEdit, peer.None]
	moveGroup   errand[exact[api.Reset], []api.Move]
	scan        errand[scanRequest, excerpt]
	find        errand[findRequest, excerpt]
	readMessage errand[store.Position, api.MessageDetail]
	listLetters errand[peer.None, []api.DeadLetterQueue]
	takeLetters errand[lettersRequest, int64]
	send        errand[sendRequest, api.Message]
	lease       errand[api.Pull, []api.Delivery]
	settle      errand[settleRequest, int64]
}

// New returns a service, and has it answer the other members.
func New(e env.Env, opts Options) *Service {
	s := &Service{env: e, opts: opts}
	s.describe.open(s, "describe", s.describeHere)
	s.listClients.open(s, "clients", s.clientsHere)
	s.listChanges.open(s, "changes", changesHere)
	s.keepChange.open(s, "keep-change", s.keepChangeHere)
	s.listTopics.open(s, "topics", topicsHere)
	s.readTopic.open(s, "topic", s.topicHere)
	s.editTopic.open(s, "edit-topic", s.editTopicHere)
	s.dropTopic.open(s, "drop-topic", dropTopicHere)
	s.listGroups.open(s, "groups", s.groupsHere)
	s.readGroup.open(s, "group", s.groupHere)
	s.editGroup.open(s, "edit-group", s.editGroupHere)
	s.moveGroup.open(s, "move-group", moveGroupHere)
	s.scan.open(s, "scan", s.scanHere)
	s.find.open(s, "find", s.findHere)
	s.readMessage.open(s, "message", s.messageHere)
	s.listLetters.open(s, "letters", lettersHere)
	s.takeLetters.open(s, "take-letters", takeLettersHere)
	s.send.open(s, "send", s.sendHere)
	s.lease.open(s, "lease", leaseHere)
	s.settle.open(s, "settle", settleHere)
	return s
}

// exact travels as JSON, since a gob loses a pointer to zero.
type exact[T any] struct{ Value T }

func (e exact[T]) GobEncode() ([]byte, error)   { return json.Marshal(e.Value) }
func (e *exact[T]) GobDecode(data []byte) error { return json.Unmarshal(data, &e.Value) }

// outcome carries a refusal's status between members, and whatever was done before it.
type outcome[T any] struct {
	Value   T
	Status  int
	Refusal string
}

// errand is work for a broker group's leader.
type errand[Request, Reply any] struct {
	service *Service
	remote  cluster.Errand[Request, outcome[Reply]]
}

func (e *errand[Request, Reply]) open(s *Service, name string, work func(context.Context, cluster.Site, Request) (Reply, error)) {
	e.service = s
	e.remote = cluster.NewErrand(s.opts.Cluster, s.opts.Port, "manage/"+name, func(ctx context.Context, site cluster.Site, request Request) outcome[Reply] {
		reply, err := work(ctx, site, request)
		if err != nil {
			return outcome[Reply]{reply, statusOf(err), err.Error()}
		}
		return outcome[Reply]{Value: reply}
	})
}

// at waits for as long as a change may take, unless ctx ends sooner.
func (e *errand[Request, Reply]) at(ctx context.Context, stop cluster.Stop, request Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	o, err := e.remote.Run(ctx, stop, request)
	switch {
	case err != nil:
		return o.Value, api.Fail(http.StatusServiceUnavailable, fmt.Errorf("broker group %s did not answer: %w", stop.Name, err))
	case o.Status != 0:
		return o.Value, api.Fail(o.Status, errors.New(o.Refusal))
	}
	return o.Value, nil
}

// each asks broker groups at once. It fails only if none has succeeded, and takes a 404 as having nothing to say.
func (e *errand[Request, Reply]) each(ctx context.Context, stops []cluster.Stop, request Request) (replies []Reply, reach api.Reach, err error) {
	replies = make([]Reply, len(stops))
	errs := make([]error, len(stops))
	var calls sync.WaitGroup
	for i, stop := range stops {
		calls.Go(func() { replies[i], errs[i] = e.at(ctx, stop, request) })
	}
	calls.Wait()
	for i, failure := range errs {
		if failure != nil && api.StatusOf(failure) != http.StatusNotFound {
			reach.Missing, err = append(reach.Missing, api.Missing{Broker: stops[i].Name, Cause: failure.Error()}), failure
		} else if err == nil {
			err = failure
		}
	}
	if slices.Contains(errs, nil) {
		err = nil
	}
	return replies, reach, err
}

// read is each, for all broker groups and a question that is quick.
func (e *errand[Request, Reply]) read(ctx context.Context, request Request) ([]Reply, api.Reach, error) {
	stops, err := e.service.stops(ctx)
	if err != nil {
		return nil, api.Reach{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return e.each(ctx, stops, request)
}

// home has this member's own broker group make a change that the catalogue carries to the others.
func (e *errand[Request, Reply]) home(ctx context.Context, request Request) (reply Reply, reach api.Reach, err error) {
	stops, err := e.service.stops(ctx)
	if err != nil {
		return reply, reach, err
	}
	for _, stop := range stops {
		if stop.Problem != "" {
			reach.Missing = append(reach.Missing, api.Missing{Broker: stop.Name, Cause: stop.Problem})
		}
	}
	reply, err = e.at(ctx, stops[0], request)
	return reply, reach, err
}

func (s *Service) stops(ctx context.Context) ([]cluster.Stop, error) {
	stops, err := s.opts.Cluster.Stops(ctx)
	return stops, api.Fail(http.StatusServiceUnavailable, err)
}

func named(stops []cluster.Stop, name string) (cluster.Stop, error) {
	if i := slices.IndexFunc(stops, func(s cluster.Stop) bool { return s.Name == name }); i >= 0 {
		return stops[i], nil
	}
	return cluster.Stop{}, notFound("the cluster has no broker group %.130q", name)
}

func invalid(format string, args ...any) error {
	return api.Fail(http.StatusBadRequest, fmt.Errorf(format, args...))
}

func notFound(format string, args ...any) error {
	return api.Fail(http.StatusNotFound, fmt.Errorf(format, args...))
}

var statuses = map[int][]error{
	http.StatusBadRequest:          {broker.ErrIllegal, broker.ErrBadSetting, store.ErrNoQueue},
	http.StatusNotFound:            {store.ErrNoTopic, store.ErrNoGroup, store.ErrNoMessage, store.ErrExpired},
	http.StatusMisdirectedRequest:  {store.ErrElsewhere},
	http.StatusServiceUnavailable:  {broker.ErrBusy, broker.ErrTooManyPulls, context.Canceled, context.DeadlineExceeded},
	http.StatusInsufficientStorage: {broker.ErrDiskFull},
	http.StatusConflict: {
		store.ErrForbidden, store.ErrLeaseLost, store.ErrTooManyTopics, store.ErrTooManyGroups, store.ErrTooManySubscriptions, store.ErrTooManyFilters,
	},
}

func statusOf(err error) int {
	if broker.Deposed(err) {
		return http.StatusServiceUnavailable
	}
	for status, causes := range statuses {
		if slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) }) {
			return status
		}
	}
	return api.StatusOf(err)
}

// timeOf takes Unix milliseconds, of which 0 is no time.
func timeOf(millis int64) time.Time {
	if millis == 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis).UTC()
}
