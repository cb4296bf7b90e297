package chaos

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"warren/test/chaos/history"
	"warren/test/chaos/network"
	"warren/test/harness"
)

// run is a cluster behind proxies, with load on every node. One goroutine drives it.
type run struct {
	t       *testing.T
	nodes   []*node
	network *network.Network
	load    *load
	census  *census

	random *rand.Rand // Of the current round.
	leader *node      // When the cluster was last healthy.
	struck map[string]int
}

type node struct {
	*harness.Node
	index                 int
	spare, frozen, ailing bool
	// ending is set while the node may exit by itself. It completes the fault that causes that.
	ending func()
}

func (n *node) String() string { return n.Name }

func (n *node) files(pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(n.DataDir, pattern)) // The patterns are constants.
	return paths
}

// startRun founds a cluster, and keeps one more node as a spare.
func startRun(t *testing.T, binary string, size int) *run {
	needsSignals(t)
	cluster := harness.New(t, harness.Config{Size: size, Binary: binary})
	cluster.Add()
	r := &run{t: t, struck: map[string]int{}, census: newCensus()}
	var hosts []network.Host
	for i, n := range cluster.Nodes {
		n.Env = append(n.Env, "CHAOS_DIR="+n.DataDir)
		r.nodes = append(r.nodes, &node{Node: n, index: i, spare: i == size})
		hosts = append(hosts, divert(t, n, cluster.Nodes))
	}
	var err error
	r.network, err = network.New(hosts)
	r.must(err)
	t.Cleanup(r.network.Close)

	r.restore()
	r.awaitMembers()
	r.await("a cheaper password hash", func() error { return cheapenLogins(r.leader) })
	r.load = startLoad(t, r.nodes, r.leader)
	r.awaitLoad()
	return r
}

// divert leaves the address that the others join to the proxies, and binds the node elsewhere.
func divert(t *testing.T, n *harness.Node, all []*harness.Node) network.Host {
	host := network.Host{Real: harness.FreeAddr(t), Advertised: n.ClusterAddr, Routes: make([]string, len(all))}
	var routes []string
	for i, peer := range all {
		if peer != n {
			host.Routes[i] = harness.FreeAddr(t)
			routes = append(routes, peer.ClusterAddr+"="+host.Routes[i])
		}
	}
	n.Args = append(n.Args, "--cluster-addr", host.Real, "--advertise-addr", host.Advertised)
	n.Env = append(n.Env, "CHAOS_ROUTES="+strings.Join(routes, ","))
	return host
}

func (r *run) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *run) members() []*node {
	return slices.DeleteFunc(slices.Clone(r.nodes), func(n *node) bool { return n.spare })
}

func (r *run) start(n *node) {
	r.must(r.network.Up(n.index))
	n.Start()
}

// play strikes with a round's faults, ends them, and waits until every member serves clients.
func (r *run) play(round round) {
	r.random = rand.New(rand.NewPCG(round.seed, 0))
	for _, f := range round.faults {
		if targets := r.targets(); len(targets) > 0 {
			r.load.rush()
			time.Sleep(time.Duration(r.random.Int64N(int64(rushTime))))
			r.t.Logf("%s %s %s, for %v (%s led)", now(), f.name, f.strike(r, targets), f.lasts.Round(time.Millisecond), r.leader)
		} else {
			f.kind = sever // No node is left to strike.
			f.strike(r, nil)
		}
		r.struck[f.name]++
		time.Sleep(f.lasts)
	}
	ended := time.Now()
	r.restore()
	for _, n := range r.nodes {
		if ending := n.ending; ending != nil {
			ending()
			n.ending = nil
		}
	}
	r.awaitMembers()
	r.awaitLoad()
	r.t.Logf("%s whole after %v", now(), time.Since(ended).Round(time.Millisecond))
	r.census.take(r.members())
}

func now() string { return time.Now().Format("15:04:05.000") }

// targets returns the nodes that a fault may strike, in random order, and half of the time
// with the leader first.
func (r *run) targets() []*node {
	nodes := slices.DeleteFunc(r.members(), func(n *node) bool { return !n.Running() || n.frozen || n.ailing || n.ending != nil })
	r.random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	if i := slices.Index(nodes, r.leader); r.random.IntN(2) == 0 && i > 0 {
		nodes[0], nodes[i] = nodes[i], nodes[0]
	}
	return nodes
}

// restore ends all passing faults.
func (r *run) restore() {
	r.network.Heal()
	r.cureDisks()
	for _, n := range r.members() {
		if n.frozen {
			n.Thaw()
			n.frozen = false
		}
		if !n.Running() && n.ending == nil {
			r.start(n)
		}
	}
}

// await is harness.Eventually, but gives up at once if a member exits for no reason.
func (r *run) await(what string, check func() error) {
	r.t.Helper()
	harness.Eventually(r.t, what, func() error {
		for _, n := range r.members() {
			if !n.Running() && n.ending == nil {
				r.t.Fatalf("%s %s exited by itself", now(), n)
			}
		}
		return check()
	})
}

// awaitMembers waits until the members, and no others, are ready voters under one leader.
func (r *run) awaitMembers() {
	members := r.members()
	for _, n := range members {
		r.await(n.Name+" to be ready", n.Ready)
	}
	r.await("the members to agree", func() error {
		var status struct {
			Leader string
			Nodes  []struct{ Name, Role, Health string }
		}
		if err := r.leaderOr(members[0]).GetJSON("/api/cluster", &status); err != nil {
			return err
		}
		leader := slices.IndexFunc(members, func(n *node) bool { return n.Name == status.Leader })
		whole := leader >= 0 && len(status.Nodes) == len(members)
		for _, m := range status.Nodes {
			whole = whole && m.Role != "learner" && m.Health == "alive"
		}
		if !whole {
			return fmt.Errorf("the cluster is %+v", status)
		}
		r.leader = members[leader]
		return nil
	})
}

func (r *run) leaderOr(other *node) *node {
	if r.leader == nil || r.leader.spare {
		return other
	}
	return r.leader
}

// awaitLoad waits for a further confirm on every member.
func (r *run) awaitLoad() {
	before := r.load.confirms()
	for _, n := range r.members() {
		r.await("a confirm on "+n.Name, func() error {
			if r.load.confirms()[n.index] == before[n.index] {
				return errors.New("none came")
			}
			return nil
		})
	}
}

// awaitReclaiming waits until every member has let go of the start of its log, so that from
// then on an empty node can catch up only by a snapshot.
func (r *run) awaitReclaiming() {
	for _, n := range r.members() {
		r.await(n.Name+" to reclaim a segment", func() error {
			if len(n.files("*.pack")) == 0 {
				r.load.rush()
				return errors.New("it has written no pack")
			}
			return nil
		})
	}
}

// expectExit waits for a node to fail, and to give a reason with all these parts.
func (r *run) expectExit(n *node, parts ...string) {
	code := n.Wait()
	r.network.Down(n.index)
	if code <= 0 || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(n.Stderr(), part) }) {
		r.t.Errorf("%s exited with %d, and should have failed saying %q:\n%s", n, code, parts, n.Stderr())
	}
}

// cheapenLogins stores guest's password as RabbitMQ would. Otherwise much of a run's CPU goes
// to bcrypt, at the first login after each start.
func cheapenLogins(n *node) error {
	const salt = "salt"
	sum := sha256.Sum256([]byte(salt + "guest"))
	user := fmt.Sprintf(`{"password_hash": %q, "hashing_algorithm": "rabbit_password_hashing_sha256", "tags": "administrator"}`,
		base64.StdEncoding.EncodeToString(append([]byte(salt), sum[:]...)))
	return request(n, http.MethodPut, "/api/users/guest", user, http.StatusNoContent)
}

func remove(n, asked *node) error {
	return request(asked, http.MethodDelete, "/api/cluster/nodes/"+n.Name, "", http.StatusNoContent, http.StatusNotFound)
}

func request(n *node, method, path, body string, want ...int) error {
	status, reply, err := n.Request(method, path, body)
	if err == nil && !slices.Contains(want, status) {
		err = fmt.Errorf("%s %s on %s: %d %s", method, path, n, status, reply)
	}
	return err
}

// finish stops the publishers, drains every queue, and returns the checker's findings.
func (r *run) finish() []history.Violation {
	r.load.drain(r.members())
	return r.load.history.Check(r.load.queues)
}
