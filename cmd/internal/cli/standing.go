package cli

import (
	"fmt"
	"net/http"
	"time"

	"warren/cmd/internal/apiclient"
)

// standing is the answer of /api/cluster. The first release gives only the leader and the nodes.
type standing struct {
	Leader      string
	Majority    *bool
	MajorityAge *int64 `json:"majority_seconds_ago"`
	Nodes       []object
	Outsiders   []object
}

func (s standing) led() bool { return s.Leader != "" && (s.Majority == nil || *s.Majority) }

func (s standing) lastMajority() string {
	if s.MajorityAge == nil {
		return "has had no majority since it started, so it lists only what its last snapshot holds, not its log"
	}
	return fmt.Sprintf("last had a majority %v ago", time.Duration(*s.MajorityAge)*time.Second)
}

func (r *remote) warnOf(s standing) {
	if !s.led() {
		r.note("This node knows of no leader, and %s. The nodes' health is its own view, and all else may be out of date. "+
			"A majority of the voters must be up and connected.", s.lastMajority())
	}
	for _, o := range s.Outsiders {
		r.note("WARNING: node %v has this cluster's secret, but belongs to another cluster, %v. Clients may be split between the two. "+
			"Stop the nodes of the wrong one, and run 'warren cluster rebuild' on each.", o["name"], o["cluster_id"])
	}
}

// warnOfStanding adds to another command's output, and says nothing where the server has no answer.
func (r *remote) warnOfStanding() {
	var s standing
	if r.do(http.MethodGet, apiclient.Path("cluster"), nil, &s) == nil {
		r.warnOf(s)
	}
}

func showCluster(r *remote, _ []string) error {
	return show(r, http.MethodGet, apiclient.Path("cluster"), nil, func(s standing) error {
		r.warnOf(s)
		for _, node := range s.Nodes {
			if node["heard_seconds_ago"] != nil {
				node["heard"] = fmt.Sprintf("%v ago", time.Duration(number(node, "heard_seconds_ago"))*time.Second)
			}
		}
		return r.printColumns(s.Nodes, []string{"NODE=name", "role", "health", "lag", "address", "heard"})
	})
}
