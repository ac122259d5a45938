// Package backup copies a running server's data into one file, starts a new data directory from
// such a file, and checks a data directory that is not in use.
//
// A backup is a tar archive in Zstandard. Its first entry is the Manifest, and the rest are the
// logs and checkpoints, under the names that they have in a data directory.
package backup

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/millrace/millrace/dataplane/wal"
)

const (
	format           = 1
	manifestName     = "backup.json"
	maxManifestBytes = 1 << 20
)

// The names in a data directory.
const (
	BrokerDir, MonitorDir = "broker", "monitor"
	// frozenDir has hard links to the files of a backup that is being taken.
	frozenDir = "outgoing"
	// restoringDir is there from the start of a restore until its end.
	restoringDir = "restoring"
)

// Manifest describes a backup.
type Manifest struct {
	Format  int       `json:"format"`
	TakenAt time.Time `json:"takenAt"`
	// Server and Version are those of the server that took it.
	Server  string `json:"server"`
	Version string `json:"version"`
	// A log's files go on past its end, with what came later. A half that the server did not run has 0.
	BrokerLogEnd  wal.Address `json:"brokerLogEnd,string"`
	MonitorLogEnd wal.Address `json:"monitorLogEnd,string"`
	// Bytes is the size of all files.
	Bytes int64 `json:"bytes"`
	// Damage lists what was unreadable on the server's disk, and so is in the backup too.
	Damage []string `json:"damage,omitempty"`
}

// Reader reads a backup from its start to its end, and so checks all of it.
type Reader struct {
	Manifest Manifest
	// Progress, if set, is given each file's bytes as they are read.
	Progress io.Writer
	inflater *zstd.Decoder
	archive  *tar.Reader
}

// NewReader reads the manifest.
func NewReader(from io.Reader) (*Reader, error) {
	// With a concurrency of 1 the decoder has no goroutine, and need not be closed.
	inflater, err := zstd.NewReader(from, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	r := &Reader{Progress: io.Discard, inflater: inflater, archive: tar.NewReader(inflater)}
	header, err := r.archive.Next()
	if err == nil && header.Name != manifestName {
		err = errors.New("it has no manifest")
	}
	if err == nil {
		err = json.NewDecoder(io.LimitReader(r.archive, maxManifestBytes)).Decode(&r.Manifest)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("this is not a backup that `millrace backup` has written: %w", err)
	case r.Manifest.Format != format:
		return nil, fmt.Errorf("the backup has format %d, and this release reads format %d", r.Manifest.Format, format)
	}
	return r, nil
}

// Check reads the rest.
func (r *Reader) Check() error {
	return r.each(func(_ string, content io.Reader) error {
		_, err := io.Copy(io.Discard, content)
		return err
	})
}

func (r *Reader) each(visit func(name string, content io.Reader) error) error {
	var total int64
	for {
		header, err := r.archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return broken(err)
		}
		half, _, _ := strings.Cut(header.Name, "/")
		if header.Typeflag != tar.TypeReg || !fs.ValidPath(header.Name) || half != BrokerDir && half != MonitorDir {
			return broken(fmt.Errorf("it has an entry %.200q", header.Name))
		}
		if err := visit(header.Name, io.TeeReader(brokenOnError{r.archive}, r.Progress)); err != nil {
			return err
		}
		total += header.Size
	}
	// The checksum comes last.
	if _, err := io.Copy(io.Discard, r.inflater); err != nil {
		return broken(err)
	}
	if total != r.Manifest.Bytes {
		return broken(io.ErrUnexpectedEOF)
	}
	return nil
}

func broken(cause error) error { return fmt.Errorf("the backup is damaged or cut short: %w", cause) }

// brokenOnError tells a failure to read the backup from one to write its files.
type brokenOnError struct{ io.Reader }

func (b brokenOnError) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = broken(err)
	}
	return n, err
}
