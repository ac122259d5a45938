package kv

import (
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/env"
)

func TestAnotherVersionIsRefusedAndLeftAlone(t *testing.T) {
	fs := vfs.NewMem()
	e := env.Env{FS: fs}
	db, err := Open(e, "state", 2)
	require.NoError(t, err)
	require.NoError(t, db.Set([]byte("k"), []byte("v"), pebble.NoSync))
	require.NoError(t, db.Flush())
	require.NoError(t, db.Close())

	before := fs.String()
	_, err = Open(e, "state", 1)
	require.EqualError(t, err, "state has format 2, and this release reads format 1")
	require.Equal(t, before, fs.String())

	db, err = Open(e, "state", 2)
	require.NoError(t, err)
	value, err := Get(db, []byte("k"))
	require.NoError(t, err)
	require.Equal(t, "v", string(value))
	require.NoError(t, db.Close())
}
