package node

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"unicode/utf8"

	"warren/cluster"
	"warren/fsm/access"
	"warren/node/auth"
	"warren/node/listen"
	"warren/node/resources"
	"warren/proto/commandpb"
)

// maxMessageSizeLimit keeps the largest transaction within what one log entry can hold.
const maxMessageSizeLimit = 60 << 20

// safeMemoryLimit is the least in which the program and one large message fit beside all shares.
const safeMemoryLimit = 256 << 20

// minMemoryLimit catches a missing unit, which would block publishers for good.
const minMemoryLimit = 16 << 20

// clusterNamePrefix and the founder's name make a new cluster's name.
const clusterNamePrefix = "warren@"

// Config is all that a node is told at start.
type Config struct {
	Cluster cluster.Config

	// An empty address opens no port.
	AMQPAddr, AMQPSAddr string
	HTTPAddr, HTTPSAddr string
	MetricsAddr         string

	TLS     listen.TLSFiles
	Proxies []string

	MaxMessageSize int
	Limits         resources.Limits

	// The first user and virtual host of a new cluster. With no user it is guest, who may log in
	// from loopback only.
	DefaultUser, DefaultPassword, DefaultVHost string

	Definitions string // A file to import at start.
	HoldFormat  bool   // Keep the cluster at the format that it has.

	Logger *slog.Logger
}

func (c *Config) validate() error {
	switch {
	case c.MaxMessageSize < 1 || c.MaxMessageSize > maxMessageSizeLimit:
		return fmt.Errorf("--max-message-size must be between 1 byte and %d MiB", maxMessageSizeLimit>>20)
	case c.Limits.Memory != 0 && c.Limits.Memory < minMemoryLimit:
		return fmt.Errorf("--memory-limit must be at least %d MiB; give a unit, as in 512MiB", minMemoryLimit>>20)
	case c.DefaultUser != "" && c.DefaultPassword == "":
		return errors.New("a default user needs a password: set WARREN_DEFAULT_PASS")
	case c.Cluster.Name == "" || c.DefaultVHost == "":
		return errors.New("--node-name and --default-vhost must not be empty")
	case !utf8.ValidString(c.Cluster.Name + " " + c.DefaultUser + " " + c.DefaultVHost):
		return errors.New("--node-name, --default-user and --default-vhost must be UTF-8")
	case c.TLS != listen.TLSFiles{} && !c.usesTLS():
		return errors.New("TLS files are given but no port uses them: set --amqps-addr or --https-addr")
	}
	return cmp.Or(
		checkName("--default-user", cmp.Or(c.DefaultUser, "guest")),
		checkName("--default-vhost", c.DefaultVHost),
		checkName("--node-name, with '"+clusterNamePrefix+"' before it", clusterNamePrefix+c.Cluster.Name),
	)
}

// checkName holds what a cluster is founded with to the rule for all later names. Otherwise no
// client could use it, and an export could not be imported again.
func checkName(flag, name string) error {
	if err := access.CheckName(name); err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	return nil
}

func (c *Config) usesTLS() bool { return c.AMQPSAddr != "" || c.HTTPSAddr != "" }

func (c *Config) founding() (*commandpb.Founding, error) {
	f := &commandpb.Founding{
		Vhost:       c.DefaultVHost,
		User:        c.DefaultUser,
		ClusterName: clusterNamePrefix + c.Cluster.Name,
		CookieKey:   make([]byte, 32),
	}
	rand.Read(f.CookieKey)
	password := c.DefaultPassword
	if f.User == "" {
		f.User, f.LoopbackOnly = "guest", true
	}
	if password == "" {
		password = "guest"
	}
	var err error
	f.BcryptHash, err = auth.HashPassword(password)
	return f, err
}
