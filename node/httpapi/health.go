package httpapi

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"warren/fsm/refusal"
	"warren/node/definitions"
	"warren/node/manage"
)

const alivenessTimeout = 5 * time.Second

type findings map[string]any

// verdict is healthy if there is no reason why not.
func verdict(reason string, found findings) (any, error) {
	if reason == "" {
		found["status"] = "ok"
		return found, nil
	}
	found["status"], found["reason"] = "failed", reason
	return reply{http.StatusServiceUnavailable, found}, nil
}

func unless(healthy bool, reason string) string {
	if healthy {
		return ""
	}
	return reason
}

func checkAliveness(r *request) (any, error) {
	ctx, cancel := context.WithTimeout(r.ctx(), alivenessTimeout)
	defer cancel()
	err := r.Probe(ctx, r.vhost())
	if _, refused := errors.AsType[*refusal.Error](err); refused {
		return nil, err
	}
	return verdict(unless(err == nil, "the cluster cannot commit through this node"), findings{})
}

func checkReady(r *request) (any, error) {
	return verdict(unless(r.service.Ready(), "this node cannot serve clients"), findings{})
}

func alarmVerdict(alarms []manage.Alarm) (any, error) {
	if len(alarms) == 0 {
		return verdict("", findings{})
	}
	return verdict("resource alarm(s) in effect", findings{"alarms": definitions.Each(alarms, func(a manage.Alarm) findings {
		return findings{"node": a.Node, "resource": a.Resource}
	})})
}

func checkAlarms(r *request) (any, error) { return alarmVerdict(r.service.Alarms()) }

func checkLocalAlarms(r *request) (any, error) { return alarmVerdict(r.service.LocalAlarms()) }

func checkReplicas(r *request) (any, error) {
	members := r.service.Report().DiffersFrom
	return verdict(unless(len(members) == 0, "this node's state differs from that of other members"), findings{"differs_from": members})
}

// checkQuorum fails if stopping this node would leave the others without a majority.
func checkQuorum(r *request) (any, error) {
	var voters, others int
	for _, m := range r.service.Members() {
		if m.Voter {
			voters++
		}
		if m.Voter && m.Alive() && m.Name != r.service.NodeName() {
			others++
		}
	}
	if voters == 1 {
		return verdict("", findings{"reason": "single node cluster"})
	}
	return verdict(unless(others > voters/2, "without this node the cluster would have no majority"), findings{})
}

func checkPort(r *request) (any, error) {
	port, err := strconv.Atoi(r.path("port"))
	if err != nil {
		return nil, refusal.Field("port", "the port must be a number")
	}
	var ports []int
	for _, l := range r.service.Report().Listeners {
		ports = append(ports, l.Port)
	}
	if slices.Contains(ports, port) {
		return verdict("", findings{"port": port})
	}
	return verdict("No active listener", findings{"missing": port, "ports": ports})
}

var protocolAliases = map[string]string{"amqp091": "amqp", "amqp0-9-1": "amqp", "amqps": "amqp/ssl", "amqp+tls": "amqp/ssl"}

func checkProtocols(r *request) (any, error) {
	var served, missing []string
	for _, l := range r.service.Report().Listeners {
		served = append(served, l.Protocol)
	}
	for name := range strings.SplitSeq(strings.ToLower(r.path("protocols")), ",") {
		if !slices.Contains(served, name) && !slices.Contains(served, protocolAliases[name]) {
			missing = append(missing, name)
		}
	}
	if missing == nil {
		return verdict("", findings{"protocols": served})
	}
	return verdict("No active listener", findings{"missing": missing, "protocols": served})
}

var daysPerUnit = map[string]int{"days": 1, "weeks": 7, "months": 30, "years": 365}

func checkCertificate(r *request) (any, error) {
	within, err := strconv.ParseUint(r.path("within"), 10, 16)
	days := daysPerUnit[r.path("unit")]
	if err != nil || days == 0 {
		return nil, refusal.Field("unit", "give a number and then days, weeks, months or years")
	}
	expiry := r.service.Report().CertificateExpiry
	if expiry.IsZero() || expiry.After(time.Now().AddDate(0, 0, int(within)*days)) {
		return verdict("", findings{})
	}
	return verdict("Certificates expiring", findings{"expired": []findings{{"node": r.service.NodeName(), "certfile_expires_on": expiry}}})
}
