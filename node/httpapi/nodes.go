package httpapi

import (
	"cmp"
	"maps"
	"math"
	"strconv"

	"warren/fsm/refusal"
	"warren/node/definitions"
	"warren/node/manage"
	"warren/node/version"
)

// describeNode gives Erlang's processes their nearest counterpart, goroutines.
func describeNode(n manage.Node) map[string]any {
	d := describeMember(n.Member)
	d["type"], d["running"], d["being_drained"] = "disc", n.Report != nil, n.Report != nil && n.Report.Stopping
	if n.Report == nil {
		return d
	}
	report := n.Report
	maps.Copy(d, map[string]any{
		"product_version":  report.Version,
		"rabbitmq_version": version.RabbitMQ,
		"ready":            report.Ready,
		"uptime":           report.Uptime.Milliseconds(),
		"os_pid":           strconv.Itoa(report.PID),
		"processors":       report.Processors,
		"run_queue":        report.Runnable,
		"proc_used":        report.Goroutines,
		"proc_total":       math.MaxInt32, // Go sets no limit.
		"fd_total":         min(report.FileLimit, math.MaxInt32),
		"mem_used":         report.MemoryLive,
		"mem_heap":         cmp.Or(report.Heap, report.MemoryLive),
		"mem_limit":        report.MemoryLimit,
		"mem_alarm":        report.MemoryAlarm,
		"disk_used":        report.DataBytes,
		"disk_free":        report.DiskFree,
		"disk_free_limit":  report.DiskFreeLimit,
		"disk_free_alarm":  report.DiskAlarm,
		"disk_sickness":    report.DiskSickness,
		"format_supported": report.SupportedFormat,
		"hold_format":      report.HoldsFormat,
		"differs_from":     report.DiffersFrom,
		"rates_mode":       "basic",
		"exchange_types":   exchangeTypes(),
		"enabled_plugins":  []string{},
		"applications":     []string{},
		"partitions":       []string{},
	})
	return d
}

func listNodes(r *request) (any, error) {
	nodes, err := r.Nodes(r.ctx())
	return listed(r, definitions.Each(nodes, describeNode), err)
}

func getNode(r *request) (any, error) {
	nodes, err := r.Nodes(r.ctx())
	if err != nil {
		return nil, err
	}
	for _, n := range nodes {
		if n.Name == r.path("name") {
			return r.one(describeNode(n), nil)
		}
	}
	return nil, refusal.Missing("no node '%s'", r.path("name"))
}
