//go:build deploy

package deploy

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/miekg/dns"
)

func TestMain(m *testing.M) {
	interfaces, err := net.Interfaces()
	if os.Getpid() != 1 || err != nil || len(interfaces) == 0 || interfaces[0].Flags&net.FlagUp != 0 {
		fmt.Fprintln(os.Stderr, "these tests change the network and the mounts, so they run only in the namespaces of 'make test-deploy'")
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run returns the standard output of a program that must succeed.
func run(t *testing.T, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}

// network is a bridge with a name server. The test is its gateway, at the first address.
type network struct {
	t          *testing.T
	prefix     netip.Prefix
	gateway    netip.Addr
	resolvConf string
	lastUsed   netip.Addr
	links      int

	mu      sync.Mutex
	records map[string][]netip.Addr
}

// newNetwork makes a network whose hosts look for short names in the domain search.
func newNetwork(t *testing.T, subnet, search string) *network {
	prefix := netip.MustParsePrefix(subnet)
	n := &network{t: t, prefix: prefix, gateway: prefix.Addr().Next(), records: map[string][]netip.Addr{}}
	n.lastUsed = n.gateway.Next() // That one is left for a host with a fixed address.
	run(t, "ip", "link", "set", "lo", "up")
	run(t, "ip", "link", "add", "bridge0", "type", "bridge")
	t.Cleanup(func() { run(t, "ip", "link", "delete", "bridge0") })
	// Left alone, a bridge borrows the hardware address of a host, and changes it when that leaves.
	run(t, "ip", "link", "set", "bridge0", "address", "02:00:00:00:00:01", "up")
	run(t, "ip", "address", "add", n.withMask(n.gateway), "dev", "bridge0")

	socket, err := net.ListenPacket("udp", netip.AddrPortFrom(n.gateway, 53).String())
	must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	go func() { _ = dns.ActivateAndServe(nil, socket, n) }()

	n.resolvConf = filepath.Join(t.TempDir(), "resolv.conf")
	must(t, os.WriteFile(n.resolvConf, fmt.Appendf(nil, "nameserver %s\nsearch %s\n", n.gateway, search), 0o644))
	return n
}

func (n *network) withMask(ip netip.Addr) string {
	return netip.PrefixFrom(ip, n.prefix.Bits()).String()
}

func (n *network) freshAddress() netip.Addr {
	n.lastUsed = n.lastUsed.Next()
	return n.lastUsed
}

// publish replaces the addresses of a name.
func (n *network) publish(name string, ips ...netip.Addr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.records[dns.Fqdn(name)] = ips
}

func (n *network) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	n.mu.Lock()
	defer n.mu.Unlock()
	reply, question := new(dns.Msg).SetReply(query), query.Question[0]
	reply.Authoritative, reply.RecursionAvailable = true, true
	if ips := n.records[question.Name]; len(ips) == 0 {
		reply.Rcode = dns.RcodeNameError
	} else if question.Qtype == dns.TypeA {
		for _, ip := range ips {
			header := dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}
			reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: ip.AsSlice()})
		}
	}
	_ = w.WriteMsg(reply) // The asker tries again.
}

// host is a network namespace on the bridge.
type host struct {
	network   *network
	name      string
	ip        netip.Addr
	namespace string // The file that holds it open.
	link      string
}

func (n *network) addHost(name string, ip netip.Addr) *host {
	t := n.t
	n.links++
	h := &host{n, name, ip, filepath.Join(t.TempDir(), "namespace"), fmt.Sprint("veth", n.links)}
	must(t, os.WriteFile(h.namespace, nil, 0o600))
	run(t, "unshare", "--net="+h.namespace, "true")
	run(t, "ip", "link", "add", h.link, "master", "bridge0", "up", "type", "veth", "peer", "name", "eth0", "netns", h.namespace)
	run(t, "nsenter", "--net="+h.namespace, "sh", "-ec", fmt.Sprintf(
		"ip link set lo up; ip link set eth0 up; ip address add %s dev eth0; ip route add default via %s", n.withMask(ip), n.gateway))
	t.Cleanup(func() {
		h.unplug()
		must(t, syscall.Unmount(h.namespace, syscall.MNT_DETACH))
	})
	return h
}

// unplug makes the host's address fall silent, as that of a deleted container does.
func (h *host) unplug() {
	if h.link != "" {
		run(h.network.t, "ip", "link", "delete", h.link)
		h.link = ""
	}
}

// enter returns the command that runs args on the host, after some commands of the shell.
func (h *host) enter(preparation string, args ...string) []string {
	script := fmt.Sprintf(`hostname %s; %s; exec "$@"`, h.name, preparation)
	return append([]string{"nsenter", "--net=" + h.namespace, "unshare", "--uts", "--mount", "sh", "-ec", script, "sh"}, args...)
}

func (h *host) addr(port int) string { return netip.AddrPortFrom(h.ip, uint16(port)).String() }
