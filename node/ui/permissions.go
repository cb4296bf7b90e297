package ui

import (
	"cmp"
	"fmt"

	"warren/fsm/refusal"
	"warren/node/definitions"
	"warren/node/ui/form"
)

// grantsView is the permissions of one user or, if User is empty, in one virtual host.
type grantsView struct {
	User, VHost string
	Permissions []definitions.Permission
	Topics      []definitions.TopicPermission
}

func (r *request) grantsOf(user, vhost string) (grantsView, error) {
	permissions, permissionsErr := r.actor.Permissions(user, vhost)
	topics, err := r.actor.TopicPermissions(user, vhost)
	return grantsView{user, vhost, permissions, topics}, cmp.Or(permissionsErr, err)
}

// grant is the user and the virtual host of a permission. The address gives one or both.
type grant struct {
	grantsView
	user, vhost *form.Field
	parent      link
}

func (r *request) grant() (g grant, err error) {
	users, usersErr := r.actor.Users()
	g.grantsView, err = r.grantsOf(r.query.Get("user"), r.query.Get("vhost"))
	g.vhost = r.vhostField()
	g.user = &form.Field{
		Name: "user", Label: "User", Kind: form.Select, Required: true, Value: g.User,
		Options: definitions.Each(users, func(u definitions.User) string { return u.Name }),
	}
	if g.parent = userLink(g.User); g.User == "" {
		g.parent = vhostLink(g.VHost)
	}
	return g, cmp.Or(usersErr, err)
}

func (g grant) isSpecific() bool { return g.User != "" && g.VHost != "" }

func patternField(name, label, help string) *form.Field {
	return &form.Field{Name: name, Label: label, Help: help, Value: ".*", Blank: "Nothing"}
}

func editPermission(r *request) (*dialog, error) {
	g, err := r.grant()
	configure := patternField("configure", "Configure", "Declare and delete.")
	write := patternField("write", "Write", "Publish to an exchange, or bind a queue.")
	read := patternField("read", "Read", "Consume, browse and purge a queue, or bind to an exchange.")
	if g.isSpecific() && len(g.Permissions) > 0 {
		configure.Value, write.Value, read.Value = g.Permissions[0].Configure, g.Permissions[0].Write, g.Permissions[0].Read
	}
	d := newDialog("Admin", g.parent, "Set permissions", "Set permissions", g.user, g.vhost, configure, write, read)
	d.Intro = "Each is a regular expression for the names of queues and exchanges. They apply to open connections too."
	d.act = func() (notice, string, error) {
		_, err := r.actor.PutPermission(r.Context(), definitions.Permission{
			User: g.user.Value, VHost: g.vhost.Value, Configure: configure.Value, Write: write.Value, Read: read.Value,
		})
		return done("Set the permissions of %s in %s.", quote(g.user.Value), quote(g.vhost.Value)), d.Cancel, err
	}
	return d, err
}

func deletePermission(r *request) (*dialog, error) {
	g, err := r.grant()
	d := confirmation("Admin", g.parent, "Remove these permissions?", "Remove permissions",
		fmt.Sprintf("%s will no longer be able to use the virtual host %s.", quote(g.User), quote(g.VHost)))
	d.act = func() (notice, string, error) {
		return done("Removed the permissions."), d.Cancel, r.actor.DeletePermission(r.Context(), g.User, g.VHost)
	}
	return d, err
}

func editTopicPermission(r *request) (*dialog, error) {
	g, err := r.grant()
	exchange := &form.Field{Name: "exchange", Label: "Topic exchange", Required: true, Value: r.query.Get("exchange")}
	write := patternField("write", "Write", "The keys that the user may publish with.")
	read := patternField("read", "Read", "The keys that the user may bind with.")
	for _, p := range g.Topics {
		if g.isSpecific() && p.Exchange == exchange.Value {
			write.Value, read.Value = p.Write, p.Read
		}
	}
	d := newDialog("Admin", g.parent, "Set topic permissions", "Set topic permissions", g.user, g.vhost, exchange, write, read)
	d.Intro = "Each is a regular expression for routing keys."
	d.act = func() (notice, string, error) {
		_, err := r.actor.PutTopicPermission(r.Context(), definitions.TopicPermission{
			User: g.user.Value, VHost: g.vhost.Value, Exchange: exchange.Value, Write: write.Value, Read: read.Value,
		})
		return done("Set the topic permissions of %s.", quote(g.user.Value)), d.Cancel, err
	}
	return d, err
}

func deleteTopicPermission(r *request) (*dialog, error) {
	g, err := r.grant()
	exchange := r.query.Get("exchange")
	if err == nil && exchange == "" { // To the service, no name means every exchange.
		err = refusal.Missing("the address names no exchange")
	}
	d := confirmation("Admin", g.parent, "Remove these topic permissions?", "Remove topic permissions",
		fmt.Sprintf("%s will be able to use any routing key with %s.", quote(g.User), quote(exchange)))
	d.act = func() (notice, string, error) {
		return done("Removed the topic permissions."), d.Cancel, r.actor.DeleteTopicPermission(r.Context(), g.User, g.VHost, exchange)
	}
	return d, err
}
