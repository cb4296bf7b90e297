package httpapi

import (
	"time"

	"warren/cluster"
	"warren/node/definitions"
	"warren/node/manage"
)

func describeMember(m manage.Member) map[string]any {
	return map[string]any{
		"name": m.Name, "id": m.ID, "role": m.Role(), "voter": m.Voter, "address": m.Addr,
		"health": m.Health.String(), "lag": m.Lag, "heard_seconds_ago": secondsSince(m.Heard),
	}
}

func describeOutsider(o cluster.Outsider) map[string]any {
	return map[string]any{"name": o.Name, "address": o.Addr, "cluster_id": o.ClusterID}
}

// secondsSince gives null for never.
func secondsSince(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return int64(time.Since(t).Seconds())
}

func getCluster(r *request) (any, error) {
	s := r.Standing()
	leader := ""
	for _, m := range s.Nodes {
		if m.Leader {
			leader = m.Name
		}
	}
	return map[string]any{
		"name": r.ClusterName(), "id": s.ClusterID, "leader": leader, "nodes": definitions.Each(s.Nodes, describeMember),
		"majority": s.Led(), "majority_seconds_ago": secondsSince(s.LeaderContact),
		"outsiders": definitions.Each(s.Outsiders, describeOutsider),
	}, nil
}

func removeNode(r *request) (any, error) { return done(r.RemoveNode(r.ctx(), r.path("name"))) }
