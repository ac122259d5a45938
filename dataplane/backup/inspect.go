package backup

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/replica"
	"github.com/millrace/millrace/dataplane/wal"
)

// Part is what was found in one part of a data directory.
type Part struct {
	Name   string   `json:"name"`
	Holds  string   `json:"holds"`
	Faults []string `json:"faults"`
}

func newPart(name, holds string, faults ...error) Part {
	p := Part{Name: name, Holds: holds, Faults: []string{}}
	for _, fault := range faults {
		if fault != nil {
			p.Faults = append(p.Faults, fault.Error())
		}
	}
	return p
}

// Inspect reads every byte of a data directory, which the caller has locked, and changes none.
func Inspect(e env.Env, dataDir string) (parts []Part) {
	if dir := e.FS.PathJoin(dataDir, BrokerDir); exists(e, dir) {
		group, term, err := replica.Inspect(e, dir)
		parts = append(parts, newPart("member file", fmt.Sprintf("group %s, term %d", group, term), err))
		if err == nil && group == "" {
			return parts // it has yet to join a group, and has no state
		}
	}
	return append(parts, inspect(e, dataDir, 0, 0)...)
}

// inspect takes the ends of logs that are still being written.
func inspect(e env.Env, dataDir string, brokerEnd, monitorEnd wal.Address) (parts []Part) {
	if dir := e.FS.PathJoin(dataDir, BrokerDir); exists(e, dir) {
		logDir, checkpointDir := replica.StateDirs(e, dir)
		log, found := inspectLog(e, "broker log", logDir, brokerEnd)
		applied, err := store.Verify(e, checkpointDir)
		if err == nil && len(log.Faults) == 0 && (applied.Record >= found.End || applied.Record.Segment() < found.Start.Segment() && found.Start.Segment() > 1) {
			err = fmt.Errorf("%s goes on from entry %d, which the log does not hold", checkpointDir, applied.Index)
		}
		parts = append(parts, log, newPart("broker checkpoint", fmt.Sprintf("up to entry %d", applied.Index), err))
	}
	if dir := e.FS.PathJoin(dataDir, MonitorDir); exists(e, dir) {
		logDir, reportsDir := monitor.Dirs(e, dir)
		log, _ := inspectLog(e, "monitor log", logDir, monitorEnd)
		parts = append(parts, log, newPart("monitor reports", "", monitor.Verify(e, reportsDir)))
	}
	return parts
}

func inspectLog(e env.Env, name, dir string, until wal.Address) (Part, wal.Findings) {
	found, err := wal.Inspect(e, dir, until)
	holds := fmt.Sprintf("%s in segments %08x to %08x", humanize.IBytes(uint64(found.Bytes)), found.Start.Segment(), found.End.Segment())
	if found.TornBytes > 0 {
		holds += ", and an unconfirmed commit that the next start cuts"
	}
	return newPart(name, holds, append(found.Damage, err)...), found
}
