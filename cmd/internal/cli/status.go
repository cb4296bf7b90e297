package cli

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"warren/cmd/internal/apiclient"
)

func statusCommand() *cobra.Command {
	return online(spec{
		use: "status", short: "Show the cluster's totals, who is blocked, and the state of its nodes",
		examples: []string{"warren status", "warren status --url https://mq.example.com:15671 --user admin"},
	}, func(r *remote, _ []string) error {
		var overview object
		if err := r.do(http.MethodGet, apiclient.Path("overview"), nil, &overview); err != nil {
			return err
		}
		nodes := []object{}
		// Only monitors may see the nodes.
		if err := r.do(http.MethodGet, apiclient.Path("nodes"), nil, &nodes); err != nil && !apiclient.HasStatus(err, http.StatusUnauthorized) {
			return err
		}
		if r.json {
			return r.printJSON(object{"overview": overview, "nodes": nodes})
		}
		r.warnOfStanding()
		if err := r.printTable(overviewRows(overview)); err != nil || len(nodes) == 0 {
			return err
		}
		return r.printTable(nodeRows(nodes))
	})
}

func overviewRows(overview object) [][]any {
	at := func(path string) string { return cell(field(overview, path)) }
	rate := func(name string) string {
		return humanize.CommafWithDigits(number(overview, "message_stats."+name+"_details.rate"), 1)
	}
	format := at("format_version")
	if holders := names(overview, "format_held_back_by"); holders != "" {
		format += ", held back by " + holders
	}
	messages := fmt.Sprintf("%.0f ready, %.0f unacknowledged",
		number(overview, "queue_totals.messages_ready"), number(overview, "queue_totals.messages_unacknowledged"))
	if waiting := number(overview, "queue_totals.messages_dlx"); waiting > 0 {
		messages += fmt.Sprintf(", %.0f dead-lettered and waiting for room", waiting)
	}
	return append([][]any{
		{"Cluster", at("cluster_name")},
		{"Answered by", fmt.Sprintf("%s, %s %s", at("node"), at("product_name"), at("product_version"))},
		{"Format", format},
		{"Connections", fmt.Sprintf("%s (channels %s, consumers %s)",
			at("object_totals.connections"), at("object_totals.channels"), at("object_totals.consumers"))},
		{"Queues", at("object_totals.queues")},
		{"Messages", messages},
		{"Per second", fmt.Sprintf("%s published, %s delivered, %s acknowledged", rate("publish"), rate("deliver_get"), rate("ack"))},
	}, blockedRows(overview)...)
}

const maxBlockedRows = 10

func blockedRows(overview object) (rows [][]any) {
	if reason, _ := overview["all_publishers_blocked_by"].(string); reason != "" {
		rows = append(rows, []any{"Blocked", "all publishers, " + reason})
	}
	blockages, _ := overview["blockages"].([]any)
	for i, b := range blockages {
		if i == maxBlockedRows {
			return append(rows, []any{"Blocked", "more, which 'warren connections' lists"})
		}
		connections := english.Plural(int(number(b, "connections")), "connection", "")
		rows = append(rows, []any{"Blocked", fmt.Sprintf("%s, %s", connections, field(b, "reason"))})
	}
	return rows
}

func nodeRows(nodes []object) [][]any {
	rows := [][]any{{}, {"NODE", "STATE", "ROLE", "UPTIME", "MEMORY", "DISK FREE", "FORMATS"}}
	for _, node := range nodes {
		if node["running"] != true {
			rows = append(rows, []any{node["name"], "down", nil, nil, nil, nil, nil})
			continue
		}
		size := func(name string) string { return humanize.IBytes(uint64(number(node, name))) }
		uptime := (time.Duration(number(node, "uptime")) * time.Millisecond).Round(time.Second)
		state := nodeState(node)
		if others := names(node, "differs_from"); others != "" {
			state += ", differs from " + others
		}
		rows = append(rows, []any{node["name"], state, node["role"], uptime, size("mem_used"), size("disk_free"), nodeFormats(node)})
	}
	return rows
}

// names joins a list of nodes, and returns "" for none.
func names(o object, key string) string {
	if list, _ := o[key].([]any); len(list) > 0 {
		return cell(list)
	}
	return ""
}

func nodeFormats(node object) any {
	supported, told := node["format_supported"]
	switch {
	case !told:
		return nil
	case node["hold_format"] == true:
		return fmt.Sprintf("up to %v, with --hold-format", supported)
	}
	return fmt.Sprintf("up to %v", supported)
}

func nodeState(node object) string {
	switch sickness, _ := node["disk_sickness"].(string); {
	case sickness != "":
		return "sick disk: " + sickness
	case node["mem_alarm"] == true:
		return "low on memory, blocking publishers"
	case node["disk_free_alarm"] == true:
		return "low on disk, blocking publishers"
	case node["being_drained"] == true:
		return "stopping"
	case node["ready"] == false:
		return "not ready"
	}
	return "running"
}

const readyPollInterval = 200 * time.Millisecond

func readyCommand() *cobra.Command {
	r := new(remote)
	var wait time.Duration
	cmd := local(spec{
		use: "ready", short: "Succeed if a node can serve clients",
		long:     "It needs no login, so it serves as a container's health check.",
		examples: []string{"warren ready", "warren ready --url http://node2:15672 --wait 1m"},
	}, func(console, []string) error {
		if err := r.connect(); err != nil {
			return err
		}
		if err := r.awaitReady(r.cmd.Context(), time.Now().Add(wait)); err != nil {
			return err
		}
		return r.say("Ready.")
	})
	cmd.Flags().DurationVar(&wait, "wait", 0, "keep trying for this long")
	r.define(cmd, 5*time.Second)
	cmd.Flags().AddFlagSet(r.flags)
	return cmd
}

func (r *remote) awaitReady(ctx context.Context, deadline time.Time) error {
	for {
		err := r.do(http.MethodGet, "/readyz", nil, nil)
		if err == nil || time.Now().After(deadline) {
			if apiclient.HasStatus(err, http.StatusServiceUnavailable) {
				return fmt.Errorf("%s is not ready: it is starting, stopping or without a majority; see its log", r.api.URL())
			}
			return r.advise(err)
		}
		select {
		case <-time.After(readyPollInterval):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
