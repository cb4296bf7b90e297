package main

import "warren/cmd/internal/bench"

type workload = bench.Workload

func unchanged(*workload) {}

func paced(rate float64) func(*workload) { return func(w *workload) { w.Rate = rate } }

func classic(w *workload) { w.QueueType = "classic" }

func transient(w *workload) { w.Transient = true }

// mainRows are the headline workloads. Each says how it differs from bench.DefaultWorkload.
var mainRows = []row{
	{name: "1k", figures: want(rate.times(7)), measure: load(onLeader, unchanged)},
	{name: "100b", figures: want(rate.times(15)), measure: load(onLeader, func(w *workload) { w.Size = 100 })},
	{name: "1k-follower", figures: want(rate.times(7)), measure: load(onFollower, func(w *workload) { w.AckEvery = 1 })},
	{name: "1k-deep", figures: want(rate.times(7)), measure: load(onLeader, func(w *workload) { w.Window, w.Prefetch = 5000, 2000 })},
	{name: "30-queues", figures: want(rate.times(7)), measure: load(overAllNodes, func(w *workload) {
		w.Queues, w.Publishers, w.Consumers, w.Window, w.Prefetch = 30, 30, 30, 100, 100
	})},
	{name: "fanout-10", figures: want(rate.times(20)), measure: load(overAllNodes, func(w *workload) {
		w.Exchange, w.Queues, w.Consumers, w.Window = "fanout", 10, 10, 500
	})},
	{name: "64k", figures: want(rate.times(1.5)), measure: load(onLeader, func(w *workload) { w.Size, w.Window, w.Prefetch = 64<<10, 50, 50 })},
	{name: "classic", oneNode: true, figures: want(rate.times(10)), measure: load(onLeader, classic, transient, func(w *workload) { w.Size = 100 })},
	{name: "classic-1k", oneNode: true, figures: want(rate.times(7)), measure: load(onLeader, classic)},
	{name: "one-by-one", figures: want(rate.times(2)), measure: load(onFollower, func(w *workload) { w.Window = 1 })},
	{name: "prefetch-1", figures: want(drain.times(2)), measure: load(onFollower, func(w *workload) {
		w.Backlog, w.Consumers, w.Prefetch = 10_000, 4, 1
	})},
	{name: "paced", figures: want(median.times(4), p99.times(3)), measure: load(onFollower, paced(5000))},
	{name: "paced-classic", oneNode: true, figures: want(median.times(0.6)), measure: load(onLeader, classic, transient, paced(1000))},
	{name: "backlog", figures: want(fill.times(7), drain.times(7), resident.times(10)),
		measure: loadWith(weigh, onLeader, func(w *workload) { w.Backlog = 1_000_000 })},
	{name: "queues", figures: want(rate.times(30), resident.times(7)), measure: declareQueues},
	{name: "churn", figures: want(rate.times(5)), measure: churn},
	{name: "conns", figures: want(resident.times(3)), measure: idleConnections},
	{name: "kill", figures: want(pause.times(2)), measure: loadWith(killLeader, onFollower, paced(1000))},
	{name: "freeze", figures: want(pause.times(4)), measure: loadWith(freezeLeader, onFollower, paced(1000))},
}
