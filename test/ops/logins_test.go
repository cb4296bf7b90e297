package ops

import (
	"context"
	"encoding/base64"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/pires/go-proxyproto"
	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
)

// remoteClient is reserved for documentation. It only ever appears in a PROXY header.
var remoteClient = &net.TCPAddr{IP: net.IPv4(192, 0, 2, 7), Port: 4711}

// balancer connects as a load balancer would for a client elsewhere.
type balancer struct{ version byte }

func (b balancer) dial(network, addr string) (net.Conn, error) {
	conn, err := net.Dial(network, addr)
	if err == nil {
		_, err = proxyproto.HeaderProxyFromAddrs(b.version, remoteClient, conn.RemoteAddr()).WriteTo(conn)
	}
	return conn, err
}

func (b balancer) amqp(url string) (*amqp.Connection, error) {
	return amqp.DialConfig(url, amqp.Config{Dial: b.dial})
}

func (b balancer) http() *http.Client {
	dial := func(_ context.Context, network, addr string) (net.Conn, error) { return b.dial(network, addr) }
	return &http.Client{Timeout: harness.Patience, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
}

// startBalanced starts a node that takes loopback for its load balancer.
func startBalanced(t *testing.T, config harness.Config) *harness.Node {
	probes := harness.FreeAddr(t)
	config.Args = append(config.Args, "--proxy-protocol-from", "127.0.0.0/8", "--metrics-addr", probes)
	node := harness.New(t, config).Nodes[0]
	node.Start()
	shell{t: t}.ok("ready", "--url", "http://"+probes, "--wait", harness.Patience.String())
	return node
}

func TestTheProxyProtocolShowsTheClientsAddress(t *testing.T) {
	t.Parallel()
	certificates, amqps := newAuthority(t), harness.FreeAddr(t)
	node := startBalanced(t, harness.Config{
		Args: append(certificates.serverFlags(), "--amqps-addr", amqps),
		Env:  []string{"WARREN_DEFAULT_USER=guest", "WARREN_DEFAULT_PASS=guest"}, // Named here, even guest may come from anywhere.
	})
	text, err := balancer{1}.amqp(node.URL())
	must(t, err)
	defer text.Close()
	binary, err := amqp.DialConfig("amqps://"+amqps, amqp.Config{Dial: balancer{2}.dial, TLSClientConfig: certificates.client()})
	must(t, err)
	defer binary.Close()

	_, listed, err := fetch(balancer{2}.http(), "http://guest:guest@"+node.HTTPAddr+"/api/connections?columns=peer_host,peer_port")
	must(t, err)
	equal(t, "clients at their own address", strings.Count(string(listed), `{"peer_host":"192.0.2.7","peer_port":4711}`), 2)
	refused(t, "a load balancer that sent no header", closing(amqp.Dial(node.URL())))
}

func TestOnlyANamedLoadBalancerMaySendAHeader(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, harness.Config{Args: []string{"--proxy-protocol-from", "192.0.2.1"}}).Nodes[0]
	for _, n := range []*harness.Node{node, shared} {
		must(t, closing(amqp.Dial(n.URL())))
		refused(t, "a stranger's header", expect(fetch(balancer{1}.http(), n.HTTPURL()+"/readyz")))
	}
}

func TestGuestLogsInFromLoopbackOnly(t *testing.T) {
	t.Parallel()
	node := startBalanced(t, harness.Config{})
	refused(t, "a remote guest", closing(balancer{2}.amqp(node.URL())))
	status, reply, err := fetch(balancer{2}.http(), "http://guest:guest@"+node.HTTPAddr+"/api/whoami")
	must(t, err)
	equal(t, "the status", status, http.StatusUnauthorized)
	contains(t, string(reply), "warren users add", "WARREN_DEFAULT_USER")
	node.WaitLogged("warren users add")

	for host, want := range map[string]int{"localhost:15672": http.StatusOK, "mq.example": http.StatusUnauthorized} {
		request, err := http.NewRequest(http.MethodGet, "http://guest:guest@"+shared.HTTPAddr+"/api/whoami", nil)
		must(t, err)
		request.Host = host
		response, err := plain.Do(request)
		must(t, err)
		must(t, response.Body.Close())
		equal(t, "the status for host "+host, response.StatusCode, want)
	}
}

func TestDefaultUserVariables(t *testing.T) {
	t.Parallel()
	variables := func(prefix, user string) []string {
		return []string{prefix + "_DEFAULT_USER=" + user, prefix + "_DEFAULT_PASS=" + user + "-pass", prefix + "_DEFAULT_VHOST=" + user + "-vhost"}
	}
	for name, env := range map[string][]string{
		"the twins alone":       variables("RABBITMQ", "ann"),
		"Warren's own prevails": append(variables("RABBITMQ", "bob"), variables("WARREN", "ann")...),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := harness.Start(t, harness.Config{Env: env}).Nodes[0]
			node.Env = variables("WARREN", "late") // They count only for a new cluster.
			node.Restart()
			sh := shellOn(t, node).as("ann", "ann-pass")
			equal(t, "users", sh.ok("users", "--columns", "name,tags"), "NAME  TAGS\nann   administrator\n")
			equal(t, "virtual hosts", sh.ok("vhosts", "--columns", "name"), "NAME\nann-vhost\n")
			declare(t, channel(t, "amqp://ann:ann-pass@"+node.AMQPAddr+"/ann-vhost"), "jobs", nil)
		})
	}
}

func TestNoSecretReachesALogAMetricOrAnError(t *testing.T) {
	t.Parallel()
	const marker = "s3cr3t" // Part of every secret below.
	c := harness.New(t, harness.Config{
		Args: []string{"--log-level", "debug"},
		Env:  []string{"WARREN_DEFAULT_USER=admin", "WARREN_DEFAULT_PASS=first-s3cr3t", "WARREN_CLUSTER_SECRET_ALT=the-other-cluster-s3cr3t"},
	})
	c.Secret = "the-current-cluster-s3cr3t"
	c.Start()
	node := c.Nodes[0]
	sh := shellOn(t, node).as("admin", "first-s3cr3t")

	shovel := `{"parameters": [{"component": "shovel", "vhost": "/", "name": "s", "value": {"src-uri": "amqp://u:s3cr3t@old"}}]}`
	var said strings.Builder
	for _, p := range []*harness.Process{
		sh.piping("second-s3cr3t").run("users", "add", "app"),
		sh.as("admin", "wrong-s3cr3t").run("status"),
		sh.piping(shovel).run("definitions", "import", "-"),
		sh.piping(`{"users": [{"name": "u", "password": "s3cr3t", "tags": 7}]}`).run("definitions", "import", "-"),
		sh.piping(`{"users": [{"name": "u", "password_hash": "s3cr3t"}]}`).run("definitions", "import", "-"),
		sh.piping(`{"users": [{"name": "u", "password": "s3cr3t" oops`).run("definitions", "import", "-"),
		sh.piping("third-s3cr3t").with("WARREN_CLUSTER_SECRET="+c.Secret).run("users", "reset-password", "app", "--node", node.ClusterAddr),
		sh.piping("third-s3cr3t").with("WARREN_CLUSTER_SECRET=a-mistaken-cluster-s3cr3t").run("users", "reset-password", "app", "--node", node.ClusterAddr),
		sh.with("WARREN_CLUSTER_SECRET=short-s3cr3t").run("serve", "--amqp-addr", "off", "--http-addr", "off", "--cluster-addr", harness.FreeAddr(t)),
		sh.with("WARREN_DEFAULT_PASS=s3cr3t", "WARREN_CLUSTER_SECRET="+c.Secret).run("serve", "--help"),
	} {
		said.WriteString(p.Output())
	}
	for _, login := range []amqp.Authentication{
		&amqp.PlainAuth{Username: "admin", Password: "wrong-s3cr3t"}, &amqp.AMQPlainAuth{Username: "admin", Password: "wrong-s3cr3t"},
	} {
		refused(t, "a wrong password", closing(amqp.DialConfig("amqp://"+node.AMQPAddr, amqp.Config{SASL: []amqp.Authentication{login}})))
	}
	must(t, closing(amqp.Dial("amqp://admin:first-s3cr3t@"+node.AMQPAddr)))
	said.WriteString(scrape(t, node.HTTPURL()+"/metrics") + sh.ok("status", "--json"))
	node.Terminate()

	contains(t, node.Output(), "a password was reset", "refused")
	lacks(t, said.String()+node.Output(), marker, "$2a$", base64.StdEncoding.EncodeToString([]byte("admin:first-s3cr3t")))
}

func TestClientsMistakesAreLogged(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, harness.Config{}).Nodes[0]
	status, _, err := fetch(plain, "http://nobody:wrong@"+node.HTTPAddr+"/api/whoami")
	must(t, err)
	equal(t, "the status", status, http.StatusUnauthorized)
	node.WaitLogged("user=nobody")

	_, err = channel(t, node.URL()).QueuePurge("mistyped", false)
	refused(t, "purging a missing queue", err)
	node.WaitLogged("no queue 'mistyped'")
}
