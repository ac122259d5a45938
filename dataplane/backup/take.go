package backup

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/replica"
)

const (
	catchUpTimeout = 30 * time.Second
	// freezeAttempts allows for a segment that is trimmed while it is being linked.
	freezeAttempts = 3
)

// ErrBusy refuses a second backup.
var ErrBusy = errors.New("this server is already taking a backup")

// Source is a running server. Either half may be nil.
type Source struct {
	Env             env.Env
	DataDir         string
	Server, Version string
	Seat            *replica.Seat
	Monitor         *monitor.Monitor

	taking sync.Mutex
}

// Prepare readies a locked data directory for a server: it refuses one that is half restored, and
// drops what an interrupted backup has left.
func Prepare(e env.Env, dataDir string) error {
	if exists(e, dataDir, restoringDir) {
		return fmt.Errorf("a restore into %s did not finish: run `millrace restore` again", dataDir)
	}
	return e.FS.RemoveAll(e.FS.PathJoin(dataDir, frozenDir))
}

// Take writes a backup that has all that was confirmed before the call. With survivor set it
// has only what this member has, for a group that has lost its majority.
func (s *Source) Take(ctx context.Context, to io.Writer, survivor bool) (err error) {
	if !s.taking.TryLock() {
		return ErrBusy
	}
	defer s.taking.Unlock()
	m := Manifest{Format: format, TakenAt: s.Env.Clock.Now().UTC(), Server: s.Server, Version: s.Version}
	if s.Seat != nil && !survivor {
		ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
		defer cancel()
		if err := s.Seat.CatchUp(ctx); err != nil {
			return err
		}
	}
	dir := s.Env.FS.PathJoin(s.DataDir, frozenDir)
	defer func() { err = errors.Join(err, s.Env.FS.RemoveAll(dir)) }()
	for range freezeAttempts {
		if err = s.freeze(dir, &m); err == nil {
			break
		}
	}
	if err != nil {
		return err
	}
	for _, part := range inspect(s.Env, dir, m.BrokerLogEnd, m.MonitorLogEnd) {
		m.Damage = append(m.Damage, part.Faults...)
	}
	return s.write(to, dir, m)
}

func (s *Source) freeze(dir string, m *Manifest) error {
	err := s.Env.FS.RemoveAll(dir)
	if s.Seat != nil && err == nil {
		m.BrokerLogEnd, err = s.Seat.Freeze(s.Env.FS.PathJoin(dir, BrokerDir))
	}
	if s.Monitor != nil && err == nil {
		m.MonitorLogEnd, err = s.Monitor.Freeze(s.Env.FS.PathJoin(dir, MonitorDir))
	}
	return err
}

func (s *Source) write(to io.Writer, dir string, m Manifest) error {
	files, err := s.list(dir, "")
	if err != nil {
		return err
	}
	for _, file := range files {
		m.Bytes += file.Size
	}
	manifest, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	deflater, err := zstd.NewWriter(to, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	archive := tar.NewWriter(deflater)
	if err := archive.WriteHeader(&tar.Header{Name: manifestName, Size: int64(len(manifest)), Mode: 0o600, ModTime: m.TakenAt}); err != nil {
		return err
	}
	if _, err := archive.Write(manifest); err != nil {
		return err
	}
	for _, file := range files {
		if err := s.add(archive, dir, file); err != nil {
			return err
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return deflater.Close()
}

func (s *Source) list(root, name string) (files []*tar.Header, _ error) {
	info, err := s.Env.FS.Stat(s.Env.FS.PathJoin(root, name))
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []*tar.Header{{Name: name, Size: info.Size(), Mode: 0o600, ModTime: info.ModTime()}}, nil
	}
	children, err := s.Env.FS.List(s.Env.FS.PathJoin(root, name))
	if err != nil {
		return nil, err
	}
	slices.Sort(children)
	for _, child := range children {
		below, err := s.list(root, path.Join(name, child))
		if err != nil {
			return nil, err
		}
		files = append(files, below...)
	}
	return files, nil
}

func (s *Source) add(archive *tar.Writer, dir string, header *tar.Header) (err error) {
	file, err := s.Env.FS.Open(s.Env.FS.PathJoin(dir, header.Name))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.CopyBuffer(archive, io.LimitReader(file, header.Size), make([]byte, min(max(header.Size, 1), 1<<20)))
	return err
}
