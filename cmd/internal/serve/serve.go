// Package serve is the command that runs a node.
package serve

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"warren/cmd/internal/flagenv"
	"warren/node"
)

const help = `Run a node. With no flags and no secret it is a complete, durable broker of one node.

Every flag is also a variable: --data-dir is WARREN_DATA_DIR. Secrets are variables only, so that
no process list shows them:

  WARREN_CLUSTER_SECRET      16 characters or more, the same on all nodes; opens the cluster port
  WARREN_CLUSTER_SECRET_ALT  a second secret that is accepted too, while the secret is rotated
  WARREN_DEFAULT_PASS        the password of --default-user`

const example = `  warren serve
  WARREN_CLUSTER_SECRET=... warren serve --node-name n1 --join host1,host2,host3 --bootstrap-expect 3`

type options struct {
	node           node.Config
	maxMessageSize uint64
	logLevel       slog.Level
	logFormat      string
}

// Command returns "warren serve".
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use: "serve", Short: "Run a node", Long: help, Example: example, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := flagenv.Apply(cmd.Flags()); err != nil {
				return err
			}
			if err := o.complete(); err != nil {
				return err
			}
			slog.SetDefault(o.node.Logger)
			return node.Run(cmd.Context(), o.node)
		},
	}
	o.define(cmd.Flags())
	return cmd
}

func (o *options) define(f *pflag.FlagSet) {
	c := &o.node
	hostname, _ := os.Hostname() // Without one, the node asks for --node-name.
	f.SortFlags = false

	f.StringVar(&c.Cluster.Name, "node-name", hostname, "the node's `name`, unique in its cluster")
	f.StringVar(&c.Cluster.DataDir, "data-dir", "warren-data", "the `directory` for all that the node stores")
	f.StringVar(&c.AMQPAddr, "amqp-addr", ":5672", "`address` for AMQP clients, or off")
	f.StringVar(&c.HTTPAddr, "http-addr", ":15672", "`address` for the UI and the HTTP API, or off")
	f.StringVar(&c.MetricsAddr, "metrics-addr", "", "a further `address` for only metrics and probes, such as :15692")

	f.StringVar(&c.Cluster.BindAddr, "cluster-addr", ":25672", "`address` for other nodes; gossip uses the next port")
	f.StringVar(&c.Cluster.AdvertiseAddr, "advertise-addr", "", "the cluster `address` that peers should use, where it cannot be worked out")
	f.StringSliceVar(&c.Cluster.Join, "join", nil, "cluster `addresses` or DNS names of some nodes; may include this one")
	f.IntVar(&c.Cluster.BootstrapExpect, "bootstrap-expect", 0, "found a new cluster once exactly this `number` of empty nodes have met")
	f.BoolVar(&c.HoldFormat, "hold-format", false, "keep the cluster's data format from rising, so that an upgrade can be rolled back")

	f.StringVar(&c.AMQPSAddr, "amqps-addr", "", "`address` for AMQP over TLS, such as :5671")
	f.StringVar(&c.HTTPSAddr, "https-addr", "", "`address` for the UI and the HTTP API over TLS, such as :15671")
	f.StringVar(&c.TLS.Cert, "tls-cert", "", "PEM `file` with the certificate chain; read again when renewed")
	f.StringVar(&c.TLS.Key, "tls-key", "", "PEM `file` with its key")
	f.StringVar(&c.TLS.ClientCA, "tls-client-ca", "", "PEM `file` with the authorities of client certificates")
	f.BoolVar(&c.TLS.RequireClientCert, "tls-require-client-cert", false, "refuse TLS clients that have no certificate")
	f.StringSliceVar(&c.Proxies, "proxy-protocol-from", nil, "addresses or CIDR `ranges` of load balancers that send a PROXY header")

	f.StringVar(&c.DefaultUser, "default-user", os.Getenv("RABBITMQ_DEFAULT_USER"), "the `name` of a new cluster's administrator, in place of guest")
	f.StringVar(&c.DefaultVHost, "default-vhost", cmp.Or(os.Getenv("RABBITMQ_DEFAULT_VHOST"), "/"), "the `name` of a new cluster's virtual host")
	f.StringVar(&c.Definitions, "definitions", "", "a definitions `file` to import before serving clients")

	o.maxMessageSize, c.Limits.DiskFree = 16<<20, 1<<30
	f.Var((*size)(&o.maxMessageSize), "max-message-size", "the largest message body")
	f.Var((*size)(&c.Limits.Memory), "memory-limit", "the memory budget (default the cgroup's limit, or the machine's memory)")
	f.Var((*size)(&c.Limits.DiskFree), "disk-free-limit", "block publishers while less disk than this is free")

	f.TextVar(&o.logLevel, "log-level", slog.LevelInfo, "the least `level` to log: debug, info, warn or error")
	f.StringVar(&o.logFormat, "log-format", "text", "the log's `format`: text or json")
}

// complete adds what flags cannot hold as they are.
func (o *options) complete() error {
	c := &o.node
	c.MaxMessageSize = int(o.maxMessageSize)
	c.DefaultPassword = cmp.Or(os.Getenv("WARREN_DEFAULT_PASS"), os.Getenv("RABBITMQ_DEFAULT_PASS"))
	c.Cluster.Secret = os.Getenv("WARREN_CLUSTER_SECRET")
	if other := os.Getenv("WARREN_CLUSTER_SECRET_ALT"); other != "" {
		c.Cluster.OldSecrets = []string{other}
	}
	for _, addr := range []*string{&c.AMQPAddr, &c.HTTPAddr} {
		if *addr == "off" {
			*addr = ""
		}
	}
	logOptions := &slog.HandlerOptions{Level: o.logLevel}
	switch o.logFormat {
	case "text":
		c.Logger = slog.New(slog.NewTextHandler(os.Stderr, logOptions))
	case "json":
		c.Logger = slog.New(slog.NewJSONHandler(os.Stderr, logOptions))
	default:
		return fmt.Errorf("--log-format must be text or json, not %q", o.logFormat)
	}
	return nil
}

// size is a flag for a number of bytes, such as 512MiB or 2GB.
type size uint64

func (s *size) Type() string { return "size" }

func (s *size) String() string {
	if *s == 0 {
		return ""
	}
	return humanize.IBytes(uint64(*s))
}

func (s *size) Set(text string) error {
	// RabbitMQ takes fractions of the memory here, which would silently round to a byte or none.
	if _, err := strconv.ParseFloat(text, 64); err == nil && strings.Contains(text, ".") {
		return errors.New("want a size such as 512MiB or 2GB, not a fraction of the memory")
	}
	n, err := humanize.ParseBytes(text)
	if err != nil {
		return fmt.Errorf("want a size such as 512MiB or 2GB: %w", err)
	}
	*s = size(n)
	return nil
}
