package rocketmq

import (
	"cmp"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/dataplane/broker"
	"github.com/millrace/millrace/dataplane/cluster"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
	"github.com/millrace/millrace/dataplane/web/api"
)

// readOnlyNote is set while routes offer producers none of this group's queues. Sends are
// still taken, since clients go by their old route for 30 s.
const readOnlyNote = "rocketmq/readOnly"

const day = 24 * time.Hour

func (s *Server) readOnly() bool { return s.broker.Note(readOnlyNote) != "" }

// places returns where a topic with this many queues is, or would be.
func (s *Server) places(topic string, queues, offered int) ([]cluster.Place, error) {
	places, err := s.opts.Groups.Route(topic, queues)
	if err == nil && places == nil {
		places = []cluster.Place{{Group: s.opts.BrokerName, Self: true, ReadQueues: queues, WriteQueues: offered, Writable: true}}
	}
	for i := range places {
		if p := &places[i]; p.Self && s.readOnly() {
			p.Writable = false
		}
	}
	return places, err
}

// brokerData names this group by the address at which the client has reached it.
func (s *Server) brokerData(p *peer, place cluster.Place) wire.BrokerData {
	if origin := p.State.visit.Origin; place.Self {
		place.Address = s.opts.Outside.Address(origin, "", net.JoinHostPort(origin.Host, strconv.Itoa(int(origin.Port))))
	} else {
		place.Address = s.opts.Outside.Address(origin, place.Group, place.Address)
	}
	return wire.BrokerData{Name: place.Group, Cluster: s.opts.Cluster, Addrs: map[int64]string{wire.MasterID: place.Address}}
}

func (s *Server) clusterInfo(c *adminCall) ([]byte, error) {
	places, err := s.places("", 1, 1)
	info := wire.ClusterInfo{Brokers: map[string]wire.BrokerData{}, Clusters: map[string][]string{}}
	for _, place := range places {
		if !place.Away {
			info.Brokers[place.Group] = s.brokerData(c.peer, place)
			info.Clusters[s.opts.Cluster] = append(info.Clusters[s.opts.Cluster], place.Group)
		}
	}
	return wire.BareBrokerIDs(wire.Encode(info), !wire.WantsStandardJSON(c.request)), err
}

func (s *Server) brokerConfig(c *adminCall) ([]byte, error) {
	perm := wire.PermRead | wire.PermWrite
	if s.readOnly() {
		perm = wire.PermRead
	}
	c.reply = remoting.Fields{remoting.String("version", "{}")}
	return fmt.Appendf(nil, "brokerClusterName=%s\nbrokerName=%s\nbrokerId=0\nbrokerPermission=%d\nlistenPort=%d\n"+
		"autoCreateTopicEnable=true\nautoCreateSubscriptionGroup=true\nenablePropertyFilter=true\nflushDiskType=SYNC_FLUSH\nmaxMessageSize=%d\n",
		s.opts.Cluster, s.opts.BrokerName, perm, s.brokerPort.Load(), broker.MaxBodyBytes), c.who.Administer()
}

func (s *Server) updateBrokerConfig(c *adminCall) ([]byte, error) {
	if err := c.who.Administer(); err != nil {
		return nil, err
	}
	change := strings.TrimSpace(string(c.request.Body))
	value, known := map[string]string{"brokerPermission=4": "true", "brokerPermission=6": ""}[change]
	if !known {
		return nil, remoting.Errorf(wire.InvalidParameter, "%.80q is refused: only brokerPermission can be set here, to 4 (read) or 6 (read and write)", change)
	}
	logged := api.Change{Action: "set broker", Detail: change + " on " + s.opts.BrokerName}
	return nil, s.recorded(c.who, logged, s.broker.PutNote(readOnlyNote, value))
}

// statsKinds gives the flow behind each of RocketMQ's counters. Those whose names end in SIZE count bytes.
var statsKinds = map[string]broker.FlowKind{
	"TOPIC_PUT_NUMS": broker.Stored, "TOPIC_PUT_SIZE": broker.Stored, "BROKER_PUT_NUMS": broker.Stored,
	"GROUP_GET_NUMS": broker.Delivered, "GROUP_GET_SIZE": broker.Delivered, "BROKER_GET_NUMS": broker.Delivered,
	"SNDBCK_PUT_NUMS": broker.Returned,
}

func (s *Server) stats(c *adminCall) ([]byte, error) {
	name, key := c.String("statsName"), c.String("statsKey")
	kind, known := statsKinds[name]
	flow, right := broker.Flow{Kind: kind}, c.who.Administer()
	if !strings.HasPrefix(name, "BROKER_") {
		flow.Topic, flow.Group, _ = strings.Cut(key, "@")
		right = c.who.administerTopic(flow.Topic)
	}
	if err := c.check(right); err != nil {
		return nil, err
	}
	if !known || key == "" || key[0] == '@' {
		return nil, remoting.Errorf(remoting.SystemError, "the broker has no counter %.40q for %.130q", name, key)
	}
	var items []wire.StatsItem
	for _, w := range s.broker.Traffic(flow, time.Minute, time.Hour, day) {
		sum := w.Messages
		if strings.HasSuffix(name, "_SIZE") {
			sum = w.Bytes
		}
		items = append(items, wire.StatsItem{Sum: sum, Rate: w.PerSecond(sum)})
	}
	return wire.Encode(wire.Stats{Minute: items[0], Hour: items[1], Day: items[2]}), nil
}

// absentFigures describe parts of RocketMQ that Millrace lacks. The exporter drops all figures if one is missing.
var absentFigures = strings.Fields(`sendThreadPoolQueueSize sendThreadPoolQueueCapacity sendThreadPoolQueueHeadWaitTimeMills
	pullThreadPoolQueueSize pullThreadPoolQueueCapacity pullThreadPoolQueueHeadWaitTimeMills
	queryThreadPoolQueueSize queryThreadPoolQueueCapacity queryThreadPoolQueueHeadWaitTimeMills
	pageCacheLockTimeMills dispatchMaxBuffer dispatchBehindBytes remainTransientStoreBufferNumbs startAcceptSendRequestTimeStamp
	getMessageEntireTimeMax putMessageEntireTimeMax commitLogMinOffset getMissTps`)

func (s *Server) runtimeInfo(c *adminCall) ([]byte, error) {
	if err := c.who.Administer(); err != nil {
		return nil, err
	}
	now, v := s.env.Clock.Now(), s.broker.Vitals()
	const gib = 1 << 30
	usedShare := fmt.Sprintf("%.4f", float64(v.UsedBytes)/float64(max(v.UsedBytes+v.FreeBytes, 1)))
	table := map[string]string{
		"brokerVersion": strconv.Itoa(remoting.Version), "brokerVersionDesc": "Millrace", "brokerActive": "true",
		"bootTimestamp":            fmt.Sprint(v.LeadingSince.UnixMilli()),
		"runtime":                  now.Sub(v.LeadingSince).Truncate(time.Second).String(),
		"earliestMessageTimeStamp": fmt.Sprint(cmp.Or(v.OldestStoredAt, now.UnixMilli())),
		"commitLogMaxOffset":       fmt.Sprint(v.NextPosition),
		"commitLogDiskRatio":       usedShare, "consumeQueueDiskRatio": usedShare,
		"commitLogDirCapacity":     fmt.Sprintf("Total : %.3f GiB, Free : %.3f GiB.", float64(v.UsedBytes+v.FreeBytes)/gib, float64(v.FreeBytes)/gib),
		"remainHowManyDataToFlush": fmt.Sprint(v.PendingBytes, " B"),
		"putMessageDistributeTime": "null",
	}
	for _, key := range absentFigures {
		table[key] = "0"
	}
	s.addTraffic(table, broker.Stored, "Put", v.Stored.Messages, "putTps")
	s.addTraffic(table, broker.Delivered, "Get", v.Delivered.Messages, "getTransferredTps", "getTransferedTps", "getFoundTps", "getTotalTps")
	table["putMessageTimesTotal"], table["putMessageSizeTotal"] = fmt.Sprint(v.Stored.Messages), fmt.Sprint(v.Stored.Bytes)
	table["putMessageAverageSize"] = fmt.Sprint(v.Stored.Bytes / max(v.Stored.Messages, 1))
	// Counting takes time, and matters only to whoever waits for the group to be empty.
	if s.readOnly() {
		left, err := s.broker.Remains()
		if err != nil {
			return nil, err
		}
		table["leftUnconsumed"], table["leftDelayed"], table["leftDeadLetters"] = fmt.Sprint(left.Unconsumed), fmt.Sprint(left.Timers), fmt.Sprint(left.DeadLetters)
		table["leftUndecided"] = fmt.Sprint(left.Undecided)
	}
	return wire.Encode(wire.KVTable{Table: table}), nil
}

// addTraffic adds the rates over 10 s, 1 min and 10 min, and the total now and at the last two midnights, in UTC.
func (s *Server) addTraffic(table map[string]string, kind broker.FlowKind, verb string, total int64, rateKeys ...string) {
	now := s.env.Clock.Now()
	today := now.Sub(now.Truncate(day))
	w := s.broker.Traffic(broker.Flow{Kind: kind}, 10*time.Second, time.Minute, 10*time.Minute, today, today+day)
	for _, key := range rateKeys {
		table[key] = fmt.Sprintf("%.2f %.2f %.2f", w[0].PerSecond(w[0].Messages), w[1].PerSecond(w[1].Messages), w[2].PerSecond(w[2].Messages))
	}
	for when, since := range map[string]int64{"TodayNow": 0, "TodayMorning": w[3].Messages, "YesterdayMorning": w[4].Messages} {
		table["msg"+verb+"Total"+when] = fmt.Sprint(max(total-since, 0))
	}
}
