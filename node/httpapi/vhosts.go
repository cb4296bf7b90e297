package httpapi

import (
	"context"
	"maps"
	"net/http"
	"slices"

	"warren/node/apijson"
	"warren/node/definitions"
	"warren/node/manage"
	"warren/proto/adminpb"
)

type vhost struct {
	definitions.VHost
	Tracing      bool              `json:"tracing"`
	ClusterState map[string]string `json:"cluster_state"`
	lengths
	Stats map[string]any `json:"message_stats,omitempty"`
}

func (r *request) describeVHosts(vhosts ...manage.VHost) []vhost {
	states := map[string]string{}
	for _, m := range r.service.Members() {
		if states[m.Name] = "nodedown"; m.Alive() {
			states[m.Name] = "running"
		}
	}
	return definitions.Each(vhosts, func(v manage.VHost) vhost {
		return vhost{v.VHost, false, states, r.lengths(&v.Meter, v.Rates), r.messageStats(&v.Meter, v.Rates, channelCounters)}
	})
}

func listVHosts(r *request) (any, error) { return listed(r, r.describeVHosts(r.VHosts()...), nil) }

func getVHost(r *request) (any, error) {
	v, err := r.VHost(r.vhost())
	return r.one(r.describeVHosts(v)[0], err)
}

func putVHost(r *request) (any, error) {
	var v definitions.VHost
	if err := r.decode(&v); err != nil {
		return nil, err
	}
	v.Name = r.vhost()
	return stored(r.PutVHost(r.ctx(), v))
}

func deleteVHost(r *request) (any, error) { return done(r.DeleteVHost(r.ctx(), r.vhost())) }

func protectVHost(r *request) (any, error) {
	return done(r.ProtectVHost(r.ctx(), r.vhost(), r.http.Method == http.MethodPost))
}

func (r *request) answerLimits(ownerField string, limits []*adminpb.Limit, err error) (any, error) {
	byOwner := definitions.LimitsByOwner(limits)
	return listed(r, definitions.Each(slices.Sorted(maps.Keys(byOwner)), func(owner string) map[string]any {
		return map[string]any{ownerField: owner, "value": byOwner[owner]}
	}), err)
}

func (r *request) putLimit(owner string, put func(ctx context.Context, owner, name string, value int64) error) (any, error) {
	var body struct {
		Value apijson.Number `json:"value"`
	}
	if err := r.decode(&body, "value"); err != nil {
		return nil, err
	}
	return done(put(r.ctx(), owner, r.path("name"), int64(body.Value)))
}

func listVHostLimits(r *request) (any, error) {
	limits, err := r.VHostLimits(r.vhost())
	return r.answerLimits("vhost", limits, err)
}

func putVHostLimit(r *request) (any, error) { return r.putLimit(r.vhost(), r.PutVHostLimit) }

func deleteVHostLimit(r *request) (any, error) {
	return done(r.DeleteVHostLimit(r.ctx(), r.vhost(), r.path("name")))
}

func listUserLimits(r *request) (any, error) {
	limits, err := r.UserLimits(r.path("user"))
	return r.answerLimits("user", limits, err)
}

func putUserLimit(r *request) (any, error) { return r.putLimit(r.path("user"), r.PutUserLimit) }

func deleteUserLimit(r *request) (any, error) {
	return done(r.DeleteUserLimit(r.ctx(), r.path("user"), r.path("name")))
}
