package node

import (
	"bytes"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/dataplane/config"
)

// AdministratorFile returns where the generated administrator's key and secret are, or "" if there is none.
func (n *Node) AdministratorFile() string {
	n.live.mu.Lock()
	defer n.live.mu.Unlock()
	return n.live.adminFile
}

// withAdministrator returns the users, or a generated one if a server beyond loopback would have none.
func (n *Node) withAdministrator(s settings) ([]config.User, error) {
	if len(s.users) > 0 || n.policy.Open() {
		n.live.adminFile = ""
		return s.users, nil
	}
	path := n.env.FS.PathJoin(n.path("secrets"), "admin.yaml")
	admin, err := n.loadAdministrator(path, s.peerKey)
	if err != nil {
		return nil, fmt.Errorf("keeping the generated administrator in %s: %w", path, err)
	}
	n.live.adminFile = path
	return []config.User{{Key: admin.Key, Secret: admin.Secret, Administrator: true}}, nil
}

func (n *Node) loadAdministrator(path string, peerKey []byte) (saved config.Credentials, err error) {
	content, err := n.env.ReadFile(path)
	if err == nil {
		saved, err = config.ReadCredentials(bytes.NewReader(content))
	}
	admin := config.Credentials{Key: "admin", Secret: config.Secret(rand.Text())}
	switch {
	case peerKey != nil:
		// Any member may come to check the secret, so all must have the same. Their
		// shared key already gives full control.
		derived, err := hkdf.Key(sha256.New, bytes.Join(bytes.Fields(peerKey), nil), nil, "millrace administrator", 16)
		if admin.Secret = config.Secret(hex.EncodeToString(derived)); err != nil || admin == saved {
			return admin, err
		}
	case !errors.Is(err, fs.ErrNotExist):
		return saved, err
	}
	// The directory is private from the start, and the file's own mode protects copies of it.
	if err := n.env.MakeDir(n.env.FS.PathDir(path)); err != nil {
		return admin, err
	}
	err = n.env.ReplaceFile(path, fmt.Appendf(nil, "key: %s\nsecret: %s\n", admin.Key, string(admin.Secret)))
	if err == nil && n.env.FS == vfs.Default {
		err = os.Chmod(path, 0o600)
	}
	return admin, err
}
