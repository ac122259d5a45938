package env

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// MakeDir creates dir and its missing parents so that they survive a power cut.
func (e Env) MakeDir(dir string) error {
	if _, err := e.FS.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := e.FS.PathDir(dir)
	if err := e.MakeDir(parent); err != nil {
		return err
	}
	if err := e.FS.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return e.SyncDir(parent)
}

// LockDir makes a data directory if need be, and keeps other processes out of it until the lock is closed.
func (e Env) LockDir(dir string) (io.Closer, error) {
	if err := e.MakeDir(dir); err != nil {
		return nil, fmt.Errorf("creating the data directory: %w", err)
	}
	lock, err := e.FS.Lock(e.FS.PathJoin(dir, "LOCK"))
	if err != nil {
		return nil, fmt.Errorf("cannot lock data directory %s; is another server using it? %w", dir, err)
	}
	return lock, nil
}

// SyncDir makes the creations, renames and removals in dir durable.
func (e Env) SyncDir(dir string) error {
	d, err := e.FS.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

// Preallocate creates a durable file that starts with head, is size bytes long
// and owns its disk blocks. If that fails, no file is left.
func (e Env) Preallocate(path string, head []byte, size int64) (err error) {
	file, err := e.FS.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, file.Close()); err != nil {
			err = errors.Join(err, e.FS.Remove(path))
		}
	}()
	if err := file.Preallocate(0, size); err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	// Preallocation leaves the length alone, and a write that changes the length
	// makes its sync slower.
	if _, err := file.WriteAt([]byte{0}, size-1); err != nil {
		return err
	}
	if _, err := file.WriteAt(head, 0); err != nil {
		return err
	}
	return file.Sync()
}

// ReadFile returns all of a small file.
func (e Env) ReadFile(path string) (_ []byte, err error) {
	file, err := e.FS.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	return io.ReadAll(file)
}

// ReplaceFile gives a file new content, durably. A power cut leaves the old or the new.
func (e Env) ReplaceFile(path string, content []byte) error {
	draft := path + ".tmp"
	if err := e.Preallocate(draft, content, int64(len(content))); err != nil {
		return err
	}
	if err := e.FS.Rename(draft, path); err != nil {
		return err
	}
	return e.SyncDir(e.FS.PathDir(path))
}
