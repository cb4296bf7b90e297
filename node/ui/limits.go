package ui

import (
	"cmp"
	"context"

	"warren/fsm/access"
	"warren/node/apijson"
	"warren/node/definitions"
	"warren/node/ui/form"
)

// limitKind describes the limits of virtual hosts, or those of users.
type limitKind struct {
	Owner, EditPath string
	Limits          []limit
}

type limit struct{ Name, Label, help string }

const (
	atOnce   = "At most this many at once. Zero allows none."
	blocking = " Past it, this virtual host’s publishers are blocked."
)

var (
	vhostLimits = limitKind{"Virtual host", "/vhost/limits", []limit{
		{access.MaxConnections, "Connections", atOnce},
		{access.MaxQueues, "Queues", atOnce},
		{access.MaxMessages, "Messages", "The total of all queues and delayed exchanges." + blocking},
		{access.MaxMessageBytes, "Message bytes", "The total size of their bodies." + blocking},
	}}
	userLimits = limitKind{"User", "/user/limits", []limit{{access.MaxConnections, "Connections", atOnce}, {access.MaxChannels, "Channels", atOnce}}}
)

type limitsTable struct {
	limitKind
	Owners []string
	set    map[string]apijson.Table
}

// Of returns one of an owner's limits, or "" if there is none.
func (t limitsTable) Of(owner, name string) string {
	if value, ok := t.set[owner][name]; ok {
		return count(value)
	}
	return ""
}

func limitsPage(r *request) (*page, error) {
	limits, err := r.actor.VHostLimits("")
	tables := []limitsTable{{vhostLimits, r.actor.VHostNames(), definitions.LimitsByOwner(limits)}}
	if users, err := r.actor.Users(); err == nil {
		table := limitsTable{limitKind: userLimits, set: map[string]apijson.Table{}}
		for _, u := range users {
			table.Owners, table.set[u.Name] = append(table.Owners, u.Name), u.Limits
		}
		tables = append(tables, table)
	}
	return r.adminPage("limits", "Limits", tables), err
}

func editVHostLimits(r *request) (*dialog, error) {
	v, vhostErr := r.vhost()
	limits, err := r.actor.VHostLimits(v.Name)
	current := definitions.LimitsByOwner(limits)[v.Name]
	return vhostLimits.dialog(r, v.Name, current, r.actor.PutVHostLimit, r.actor.DeleteVHostLimit), cmp.Or(vhostErr, err)
}

func editUserLimits(r *request) (*dialog, error) {
	u, err := r.user()
	return userLimits.dialog(r, u.Name, u.Limits, r.actor.PutUserLimit, r.actor.DeleteUserLimit), err
}

func (k limitKind) dialog(r *request, owner string, current apijson.Table,
	set func(ctx context.Context, owner, name string, value int64) error,
	lift func(ctx context.Context, owner, name string) error,
) *dialog {
	fields := definitions.Each(k.Limits, func(l limit) *form.Field {
		f := setting{label: l.Label, help: l.help}.field(l.Name, current)
		f.Blank = "No limit"
		return f
	})
	d := newDialog("Admin", link{Label: "Limits", URL: "/limits"}, "Limits of "+quote(owner), "Save", fields...)
	d.act = func() (n notice, next string, err error) {
		values := make([]int64, len(fields))
		for i := 0; i < len(fields) && err == nil; i++ {
			values[i], err = fields[i].Int(-1)
		}
		for i := 0; i < len(fields) && err == nil; i++ {
			if values[i] < 0 {
				err = lift(r.Context(), owner, fields[i].Name)
			} else {
				err = set(r.Context(), owner, fields[i].Name, values[i])
			}
		}
		return done("Saved the limits of %s.", quote(owner)), d.Cancel, err
	}
	return d
}
