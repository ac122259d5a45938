package cli

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/millrace/millrace/dataplane/backup"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
)

func newBackup() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy a running server's messages, reports and traces into a file, or with - to standard output",
		Args:  arguments(1, 1),
	}
	s := httpFlag(cmd)
	survivor := cmd.Flags().Bool("survivor", false, "take what this member has, although its group has lost its majority")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var manifest backup.Manifest
		download := func(to io.Writer) error {
			response, err := s.open(cmd.Context(), "backup", url.Values{"survivor": {strconv.FormatBool(*survivor)}})
			if err != nil {
				return s.explain(err)
			}
			defer response.Body.Close()
			manifest, err = checkBackup(cmd, io.TeeReader(response.Body, to))
			return err
		}
		save := func() error { return saveAs(args[0], download) }
		if args[0] == "-" {
			save = func() error { return download(cmd.OutOrStdout()) }
		}
		if err := save(); err != nil {
			return err
		}
		warn(cmd, "saved %s", describeBackup(manifest))
		return damageIn(manifest)
	}
	return cmd
}

// saveAs gives a file its name only when it is whole and durable.
func saveAs(path string, write func(io.Writer) error) error {
	draft, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.part")
	if err != nil {
		return err
	}
	if err := errors.Join(write(draft), draft.Sync(), draft.Close()); err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	return env.System().SyncDir(filepath.Dir(path))
}

func checkBackup(cmd *cobra.Command, from io.Reader) (backup.Manifest, error) {
	r, err := backup.NewReader(from)
	if err != nil {
		return backup.Manifest{}, err
	}
	r.Progress = byteProgress(cmd, r.Manifest.Bytes)
	return r.Manifest, r.Check()
}

func describeBackup(m backup.Manifest) string {
	return fmt.Sprintf("the backup of %s from %s, with %s of files", m.Server, m.TakenAt.Format(time.RFC3339), humanize.IBytes(uint64(m.Bytes)))
}

func damageIn(m backup.Manifest) error {
	if len(m.Damage) == 0 {
		return nil
	}
	return errors.New(printable("the server's disk was damaged, and so is this copy of it: " + strings.Join(m.Damage, "; ")))
}

func newRestore() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill an empty data directory from a backup, or with - from standard input",
		Args:  arguments(1, 1),
	}
	dataDir := cmd.Flags().String("data-dir", config.Default().DataDir, "the `DIR` to fill")
	ifEmpty := cmd.Flags().Bool("if-empty", false, "do nothing, and succeed, if the directory has data")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		e := env.System()
		if *ifEmpty && backup.Occupied(e, *dataDir) {
			return nil
		}
		from := io.NopCloser(cmd.InOrStdin())
		if args[0] != "-" {
			if from, err = os.Open(args[0]); err != nil {
				return err
			}
		}
		defer from.Close()
		r, err := backup.NewReader(from)
		if err != nil {
			return err
		}
		lock, err := e.LockDir(*dataDir)
		if err != nil {
			return err
		}
		defer lock.Close()
		r.Progress = byteProgress(cmd, r.Manifest.Bytes)
		totals, err := r.Restore(e, *dataDir)
		if err != nil {
			return err
		}
		warn(cmd, "restored %s: %d messages, %d topics and %d groups", describeBackup(r.Manifest), totals.Messages, totals.Topics, totals.Groups)
		if err := damageIn(r.Manifest); err != nil {
			warn(cmd, "%v", err)
		}
		return nil
	}
	return cmd
}
