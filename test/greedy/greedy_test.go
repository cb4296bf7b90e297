//go:build linux

// Package greedy_test sets a random mix of greedy clients on three nodes, which are killed if they
// pass their memory limit. A seed fixes what each client does, though not how they interleave.
package greedy_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
	"warren/test/traffic"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first run")
	runs      = flag.Uint64("runs", 1, "how many seeds to run")
	duration  = flag.Duration("duration", 10*time.Second, "how long the clients of each run go on")
)

const (
	memoryCap = 256 << 20
	clients   = 10
)

var (
	must   = traffic.Must
	vhosts = []string{"left", "right"}
)

func TestGreedyClientsExhaustNoNode(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*runs; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			cluster := harness.Start(t, harness.Config{Size: 3, MemoryCap: memoryCap})
			for _, vhost := range vhosts {
				must(t, furnish(cluster.Nodes[0], vhost))
			}
			modest := startModest(t, cluster)
			rampage(t, cluster, seed)
			if t.Failed() {
				return
			}
			cluster.Kill()
			cluster.Start()
			emptyQueues(t, cluster.Nodes[0])
			modest.finish()
			deleteAll(t, cluster)
			t.Logf("peak: %d MiB", cluster.Peak()>>20)
		})
	}
}

// rampage gives each seed only some of the vices, or the quickest would always take all the room.
func rampage(t *testing.T, cluster *harness.Cluster, seed uint64) {
	ctx, stop := context.WithTimeout(t.Context(), *duration)
	var all sync.WaitGroup
	defer all.Wait()
	defer stop()

	d := dice{rand.New(rand.NewPCG(seed, 0))}
	var chosen []vice
	for _, i := range d.Perm(len(vices))[:3+d.IntN(len(vices)-2)] {
		chosen = append(chosen, vices[i])
	}
	t.Log("vices:", chosen)
	for range clients {
		d := d.fork()
		all.Go(func() {
			for ctx.Err() == nil {
				indulge(ctx, t, pick(d, chosen...), pick(d, cluster.Nodes...), d.fork())
			}
		})
	}

	var fullest float64
	for !t.Failed() && pause(ctx, d.upTo(8*time.Second)) {
		node := pick(d, cluster.Nodes...)
		account, _ := node.Metric("warren_memory_live_bytes") // The node may be starting.
		fullest = max(fullest, account)
		switch d.IntN(6) {
		case 0:
			cluster.Kill()
		case 1, 2:
			node.Kill()
			pause(ctx, d.upTo(3*time.Second))
		case 3: // Room for other vices. Any of this may be refused, or meet a node that is not ready.
			vhost := pick(d, vhosts...)
			_, _, _ = node.Request("DELETE", "/api/vhosts/"+vhost, "")
			_ = furnish(node, vhost)
		}
		for _, n := range cluster.Nodes {
			if !n.Running() {
				n.Start()
			}
		}
	}
	t.Logf("the largest account seen: %.0f MiB", fullest/(1<<20))
}

// emptyQueues purges until dead letters and due messages have stopped coming.
func emptyQueues(t *testing.T, node *harness.Node) {
	harness.Eventually(t, "the queues to be empty", func() error {
		var left error
		for _, vhost := range vhosts {
			var queues []struct {
				Name     string
				Messages int
			}
			if node.GetJSON("/api/permissions/"+vhost+"/guest", new(any)) != nil {
				continue // It was deleted, and there was no room to make it again.
			}
			must(t, node.GetJSON("/api/queues/"+vhost+"?columns=name,messages", &queues))
			c := traffic.Dial(t, node.URL()+vhost, amqp.Config{})
			must(t, c.ExchangeDelete(delayer, false, false))
			for _, q := range queues {
				if q.Messages > 0 {
					left = fmt.Errorf("%s in %s held %d messages", q.Name, vhost, q.Messages)
					_, err := c.QueuePurge(q.Name, true)
					must(t, err)
				}
			}
			must(t, c.Conn.Close())
		}
		return left
	})
	harness.Eventually(t, "the alarms to end", func() error { return node.GetJSON("/api/health/checks/alarms", new(any)) })
}

func deleteAll(t *testing.T, cluster *harness.Cluster) {
	for _, vhost := range vhosts {
		_, _, err := cluster.Nodes[0].Request("DELETE", "/api/vhosts/"+vhost, "")
		must(t, err)
	}
	for _, n := range cluster.Nodes {
		harness.Eventually(t, "the account of "+n.Name+" to be paid back", func() error {
			account, err := n.Metric("warren_memory_live_bytes")
			if account > 100_000 {
				return fmt.Errorf("it holds %.0f bytes", account)
			}
			return err
		})
		c := traffic.Connect(t, n)
		c.Declare(n.Name, nil)
		c.Send(n.Name, "room again")
	}
}

// pause reports whether ctx has outlasted it.
func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) upTo(most time.Duration) time.Duration { return time.Duration(d.Int64N(int64(most))) }

func pick[V any](d dice, values ...V) V { return values[d.IntN(len(values))] }

// fork returns dice for another goroutine.
func (d dice) fork() dice { return dice{rand.New(rand.NewPCG(d.Uint64(), 0))} }
