package ops

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"warren/test/harness"
)

// awaitAlone waits until a node says that it has no majority, and that no other is alive.
func awaitAlone(t *testing.T, n *harness.Node) {
	t.Helper()
	harness.Eventually(t, n.Name+" to know that it is alone", func() error {
		var status struct {
			Majority bool
			Nodes    []struct{ Name, Health string }
		}
		if err := n.GetJSON("/api/cluster", &status); err != nil {
			return err
		}
		for _, m := range status.Nodes {
			if status.Majority || (m.Health == "alive") != (m.Name == n.Name) {
				return fmt.Errorf("it says %+v", status)
			}
		}
		return nil
	})
}

func restoredQueue(t *testing.T, file, queue string) string {
	t.Helper()
	fresh := harness.New(t, harness.Config{Size: 1})
	shell{t: t}.ok("restore", file, "--data-dir", fresh.Nodes[0].DataDir)
	fresh.Start()
	defer fresh.Kill()
	return drain(t, channel(t, fresh.Nodes[0].URL()), queue)
}

func TestStatusAndBackupWithoutAMajority(t *testing.T) {
	t.Parallel()
	for name, snapshotFirst := range map[string]bool{"with only a log": false, "with a snapshot": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.Start(t, harness.Config{Size: 3})
			survivor, lost := c.Followers()[0], []*harness.Node{c.Followers()[1], c.Leader()}
			sh, ch, file := shellOn(t, survivor), channel(t, survivor.URL()), filepath.Join(t.TempDir(), "backup")
			declare(t, ch, "jobs", nil)
			send(t, ch, "jobs", "one")
			sh.piping("pass").ok("users", "add", "gone", "--tags", "administrator")
			if snapshotFirst {
				sh.ok("backup", file)
			}
			survivor.Call(http.MethodDelete, "/api/users/gone", "")
			sh.piping("pass").ok("users", "add", "late", "--tags", "administrator")
			sh.piping("pass").ok("users", "add", "watcher", "--tags", "monitoring")
			send(t, ch, "jobs", "two")
			sh = sh.as("late", "pass")
			for _, n := range lost {
				n.Kill()
			}

			check := func(age string) {
				awaitAlone(t, survivor)
				for _, command := range [][]string{{"status"}, {"cluster", "status"}} {
					contains(t, sh.run(command...).Output(), "knows of no leader", age)
				}
				contains(t, sh.fails("cannot reach a majority", "backup", file), "warren backup --local")
				sh.fails("cannot reach a majority", "cluster", "remove", lost[0].Name)
				sh.as("watcher", "pass").fails("Not administrator", "backup", "--local", file)
				contains(t, sh.run("backup", "--local", file).Output(), "WARNING", "may be missing", age, "Saved")
				equal(t, "the restored queue", restoredQueue(t, file, "jobs"), "one two")
			}
			check("last had a majority")
			survivor.Kill()
			survivor.Start()
			harness.Eventually(t, "a user of the log to log in", func() error {
				if p := sh.run("cluster", "status"); p.Wait() != 0 {
					return fmt.Errorf("%s", p.Output())
				}
				return nil
			})
			equal(t, "a deleted user's login", loginStatus(t, survivor, "gone", "pass"), http.StatusUnauthorized)
			check("no majority since it started")

			c.Start()
			equal(t, "the cluster's own queue", drain(t, channel(t, survivor.URL()), "jobs"), "one two")
		})
	}
}

func TestTwoClustersUnderOneSecretSaySo(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Config{Size: 2})
	secret := c.Secret
	c.Secret = ""
	c.Start()
	c.Kill()
	c.Secret = secret
	c.Start()
	for i, n := range c.Nodes {
		n.WaitMetric("warren_outsiders", 1)
		n.WaitLogged("belongs to another cluster")
		contains(t, shellOn(t, n).run("status").Output(), "WARNING: node "+c.Nodes[1-i].Name)
	}

	n, sh := c.Nodes[0], shellOn(t, c.Nodes[0])
	for tag, told := range map[string]bool{"management": false, "policymaker": false, "monitoring": true} {
		sh.piping("pass").ok("users", "add", tag, "--tags", tag, "--grant", "/")
		user := sh.as(tag, "pass")
		all := user.ok("cluster", "status", "--json") + user.ok("status", "--json")
		for _, addr := range []string{n.ClusterAddr, c.Nodes[1].ClusterAddr} {
			equal(t, tag+" is told of "+addr, strings.Contains(all, addr), told)
		}
	}
}
