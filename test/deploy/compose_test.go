//go:build deploy

package deploy

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
)

type composeService struct {
	Hostname    string
	Command     []string
	Environment map[string]string
	Healthcheck struct{ Test []string }
	Volumes     []struct{ Source, Target string }
	Ports       []struct{ Target int }
	Networks    map[string]struct {
		Address netip.Addr `json:"ipv4_address"`
	}
}

type composeProject struct {
	Services map[string]composeService
	Networks map[string]struct {
		IPAM struct{ Config []struct{ Subnet string } }
	}
}

func composeConfig(envFile string) []string {
	compose := []string{"docker", "compose"}
	if _, err := exec.LookPath("docker-compose"); err == nil {
		compose = []string{"docker-compose"}
	}
	return append(compose, "-f", deployDir+"compose/compose.yaml", "--env-file", envFile, "config", "--format", "json")
}

func TestComposeHasNoDefaultSecret(t *testing.T) {
	args := composeConfig(os.DevNull)
	if output, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err == nil || !strings.Contains(string(output), "new-secrets.sh") {
		t.Errorf("without secrets it gave %v: %s", err, output)
	}
}

func TestCompose(t *testing.T) {
	envFile, secrets := newSecrets(t)
	var project composeProject
	must(t, json.Unmarshal([]byte(run(t, composeConfig(envFile)...)), &project))
	n, i := newNetwork(t, project.Networks["default"].IPAM.Config[0].Subnet, "."), readImage(t)

	// The balancer comes first, so it must cope with names that do not exist yet.
	balancer := project.Services["balancer"]
	front := n.addHost("balancer", balancer.Networks["default"].Address)
	onFront := func(args []string) harness.Command {
		return commandOf(front.enter(fmt.Sprintf("mount --bind '%s' /etc/resolv.conf", n.resolvConf), append([]string{"env", "-i", "PATH=" + os.Getenv("PATH")}, args...)...))
	}
	config := balancer.Volumes[0]
	balancer.Command[slices.Index(balancer.Command, config.Target)] = config.Source
	harness.Spawn(t, onFront(balancer.Command))
	amqpAddr, httpAddr := front.addr(balancer.Ports[0].Target), front.addr(balancer.Ports[1].Target)

	create := func(c *container, name string) {
		c.host = n.addHost(project.Services[name].Hostname, n.freshAddress())
		n.publish(name, c.ip)
		c.start()
	}
	var nodes []*container
	for _, name := range []string{"n1", "n2", "n3"} {
		service := project.Services[name]
		c := &container{image: i, volume: t.TempDir(), target: service.Volumes[0].Target}
		for variable, value := range service.Environment {
			c.env = append(c.env, variable+"="+value)
		}
		create(c, name)
		nodes = append(nodes, c)
	}
	for _, c := range nodes {
		awaitSuccess(t, c.command(project.Services[c.name].Healthcheck.Test[1:]...))
	}
	awaitSuccess(t, onFront(balancer.Healthcheck.Test[1:]))
	if status := awaitSuccess(t, nodes[0].command("warren", "status")); !strings.Contains(status, "leader") {
		t.Errorf("warren status in a container gave:\n%s", status)
	}
	app := &client{t: t, secrets: secrets}
	checkBalancing(app, amqpAddr, httpAddr, n.gateway)
	if conn, err := amqp.Dial("amqp://guest:guest@" + amqpAddr); err == nil {
		conn.Close()
		t.Error("guest could log in")
	}

	for _, c := range nodes {
		app.send(amqpAddr)
		c.Kill()
		c.unplug()
		n.publish(c.name)
		app.send(amqpAddr)
		create(c, c.name)
		app.awaitCluster(httpAddr, nodes)
	}
	checkBalancing(app, amqpAddr, httpAddr, n.gateway)
	app.receiveAll(amqpAddr)
}

// checkBalancing connects until all three nodes have a client, each seen at its own address.
func checkBalancing(app *client, amqpAddr, httpAddr string, own netip.Addr) {
	app.t.Helper()
	var opened []*amqp.Connection
	harness.Eventually(app.t, "clients on all nodes", func() error {
		conn, _ := app.connect(amqpAddr)
		opened = append(opened, conn)
		var listed []struct {
			Node string
			Peer netip.Addr `json:"peer_host"`
		}
		if err := get(app.url("http", httpAddr)+"/api/connections", &listed); err != nil {
			return err
		}
		used := map[string]bool{}
		for _, c := range listed {
			if used[c.Node] = true; c.Peer != own {
				app.t.Fatalf("a client is seen at %s, want %s", c.Peer, own)
			}
		}
		if len(used) != 3 {
			return fmt.Errorf("only %v have some", used)
		}
		return nil
	})
	for _, conn := range opened {
		must(app.t, conn.Close())
	}
}
