//go:build deploy

package deploy

import (
	"os"
	"slices"
	"strings"
	"testing"
)

const unitFile = deployDir + "systemd/warren.service"

func TestSystemdAcceptsTheUnit(t *testing.T) {
	// It wants to find the program where the unit says. Warnings do not change its exit code.
	script := `mount --bind "$0/usr/local/bin" /usr/local/bin; mount -t tmpfs none /run; systemd-analyze verify "$1" 2>&1`
	if warnings := run(t, "unshare", "--mount", "sh", "-ec", script, readImage(t).root, unitFile); strings.Contains(warnings, "warren.service") {
		t.Error(warnings)
	}
	run(t, "systemd-analyze", "security", "--offline=true", "--threshold=20", unitFile)
}

func TestSystemd(t *testing.T) {
	text, err := os.ReadFile(unitFile)
	must(t, err)
	unit := strings.Split(string(text), "\n")
	machine := readImage(t) // For its files alone.
	machine.env, machine.entrypoint, machine.command = strings.Fields(lookup(unit, "Environment")), strings.Fields(lookup(unit, "ExecStart")), nil

	n := newNetwork(t, "192.168.7.0/24", "example")
	_, secrets := newSecrets(t)
	env := slices.Concat(secrets, []string{"WARREN_JOIN=mq1,mq2,mq3", "WARREN_BOOTSTRAP_EXPECT=3"})
	var nodes []*container
	for _, name := range []string{"mq1", "mq2", "mq3"} {
		c := &container{host: n.addHost(name, n.freshAddress()), image: machine, env: env, volume: t.TempDir(), target: "/var/lib/" + lookup(unit, "StateDirectory")}
		n.publish(name+".example", c.ip)
		c.start()
		nodes = append(nodes, c)
	}
	app := &client{t: t, secrets: secrets}
	app.awaitCluster(nodes[0].addr(15672), nodes)
	app.send(nodes[0].addr(5672))
	nodes[0].Kill()
	app.send(nodes[1].addr(5672))
	nodes[0].start()
	app.receiveAll(nodes[0].addr(5672))
}
